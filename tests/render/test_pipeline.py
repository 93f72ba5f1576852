from localsalt.render.pipeline import render_sls


def test_imports_and_locates(site):
    site.write("states/app/defaults.yaml", "port: {{ 40 * 2 }}\ndir: {{ tpldir }}\n")
    site.write(
        "states/app/init.sls",
        """\
        {% import_yaml './defaults.yaml' as app %}
        {% load_yaml as more %}
        a: [1]
        {% endload %}
        {% for n in range(3) %}
        app{{ n }}:
          settings: {{ app | json }}
        {% endfor %}
        last: {{ more }}
        """,
    )
    ctx = site.context()
    path, source = ctx.files.find_sls("app", "base")
    document = render_sls(ctx, source, path, "app")
    assert document.data["app2"] == {"settings": {"port": 80, "dir": "app"}}
    assert document.data["last"] == {"a": [1]}
    assert document.locate("app2", "settings").line == 7
    assert document.locate("last").line == 9
