root: /srv/www
greeting: Hello
