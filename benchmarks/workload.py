"""The tree that benchmarks run: apps of ten states in the usual formula style, no two files alike.

`states` and `pillar` give files for `GitRepo.commit`, and `config` the options that read them.
"""

from tests.support.keys import block

STATES_AN_APP = 10
FILES_AN_APP = 7  # its folder and its link count too
_MAP = """\
{% import_yaml 'APP/defaults.yaml' as defaults %}
{% set os = salt['grains.filter_by']({
    'Debian': {'shell': '/bin/dash'},
    'RedHat': {'shell': '/bin/bash'},
}, default='Debian') %}
{% do defaults.update(os) %}
{% set app = salt['pillar.get']('APP', default=defaults, merge=True) %}
"""
_DEFAULTS = """\
name: APP
home: TOP/APP
port: PORT
workers: 2
password: none
limits: {files: 1024, memory: 256M}
peers: [APP-a.example.test, APP-b.example.test]
"""
_IMPORT = "{% from 'APP/map.jinja' import app with context -%}\n"
_TEMPLATED = """
APP-{0}:
  file.managed:
    - name: {{{{ app.home }}}}/{0}
    - source: salt://APP/files/{0}.jinja
    - template: jinja
    - mode: '0640'
    - require:
      - file: APP-home
"""
_PLAIN = """
APP-{0}:
  file.managed:
    - name: {{{{ app.home }}}}/{0}
    - source: salt://APP/files/{0}
    - require:
      - file: APP-home
"""
_HOME = """
APP-home:
  file.directory:
    - name: {{ app.home }}
    - makedirs: true
    - mode: '0755'
"""
_LINK = """
APP-link:
  file.symlink:
    - name: {{ app.home }}/current.conf
    - target: {{ app.home }}/app.conf
"""
_REST = """
APP-limits:
  file.serialize:
    - name: {{ app.home }}/limits.json
    - serializer: json
    - dataset: {{ app.limits | json }}

APP-setup:
  cmd.run:
    - name: touch {{ app.home }}/ready
    - creates: {{ app.home }}/ready

APP-notify:
  cmd.run:
    - name: echo APP >{{ app.home }}/notified
    - onchanges:
      - file: APP-app.conf
"""
_TEMPLATES = {
    "app.conf": "[APP]\nport = {{ app.port }}\npassword = {{ app.password }}\n"
    "{% for peer in app.peers %}peer = {{ peer }}\n{% endfor %}",
    "env": "NAME=APP\nSHELL={{ app.shell }}\nWORKERS={{ app.workers }}\n",
    "site.conf": "# {{ app.name }}\nRedirect /APP http://localhost:{{ app.port }}/\n",
}
FILES = {"README": "This is APP.\n" * 40, "run.sh": "#!/bin/sh\nexec APP --port PORT\n"}


def names(apps):
    return [f"app{number:04}" for number in range(apps)]


def states(apps, top, more=(), only_files=False):
    """Each app lives in a folder under `top`. `more` are other SLS names for the top file.

    With `only_files`, an app is its folder, three templated files, two plain ones and a link.
    """
    sls = _IMPORT + _HOME + "".join(map(_TEMPLATED.format, _TEMPLATES))
    sls += "".join(map(_PLAIN.format, FILES)) + _LINK + ("" if only_files else _REST)
    one = {"init.sls": sls, "map.jinja": _MAP, "defaults.yaml": _DEFAULTS}
    one |= {f"files/{name}.jinja": _IMPORT + text for name, text in _TEMPLATES.items()}
    one |= {f"files/{name}": text for name, text in FILES.items()}
    return {"top.sls": f"base:\n  '*': {[*names(apps), *more]}\n"} | for_each_app(one, apps, top)


def for_each_app(one, apps, top):
    """A folder for each app, with the files of `one` and their APP, PORT and TOP filled in."""
    tree = {}
    for number, app in enumerate(names(apps)):
        for path, text in one.items():
            filled = text.replace("APP", app).replace("PORT", str(10000 + number))
            tree[f"{app}/{path}"] = filled.replace("TOP", str(top))
    return tree


def workers(number):
    """The one value in which the host's data overrides the defaults of an app."""
    return number % 7 + 1


def pillar(apps, secrets=0, keyring=None):
    """One file an app. The first `secrets` of them have a password, encrypted for `keyring`."""
    tree = {"top.sls": f"base:\n  '*': {names(apps)}\n"}
    for number, app in enumerate(names(apps)):
        lines, shebang = [f"workers: {workers(number)}"], ""
        if number < secrets:
            lines += block("password", keyring.encrypt(f"the secret of {app}")).splitlines()
            shebang = "#!yaml|gpg\n"
        tree[f"{app}.sls"] = f"{shebang}{app}:\n" + "".join(f"  {line}\n" for line in lines)
    return tree


def config(states_url, pillar_url, keydir):
    return {
        "file_client": "local",
        "fileserver_backend": ["gitfs"],
        "gitfs_remotes": [states_url],
        "gitfs_base": "main",
        "ext_pillar": [{"git": [{f"main {pillar_url}": [{"env": "base"}]}]}],
        "gpg_keydir": str(keydir),
    }
