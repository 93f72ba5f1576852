"""The workload's files, as CFEngine's policy and as Puppet's modules.

Each has the layout of the Salt tree: an app has its own policy, defaults and templates, and the
host's data overrides one of its defaults.
"""

import json

from benchmarks import workload

_DEFAULTS = {
    "name": "APP",
    "home": "TOP/APP",
    "port": "PORT",
    "workers": 2,
    "password": "none",
    "limits": {"files": 1024, "memory": "256M"},
    "peers": ["APP-a.example.test", "APP-b.example.test"],
}

# The few bodies are written out, which spares CFEngine the parsing of its standard library.
_PROMISES = """\
body common control {
  inputs => { INPUTS };
  bundlesequence => { BUNDLES };
}
body perms mode(mode) { mode => "$(mode)"; rxdirs => "false"; }
body copy_from by_content(path) {
  source => "$(path)"; compare => "digest"; copy_backup => "false";
}
body edit_defaults no_backup { edit_backup => "false"; }
body link_from symlink(target) { source => "$(target)"; link_type => "symlink"; }
"""
_BUNDLE = """\
bundle agent APP {
  vars:
    "shell" string => ifelse("redhat", "/bin/bash", "/bin/dash");
    "app" data => mergedata(
      readjson("$(this.promise_dirname)/defaults.json"),
      '{"shell": "$(shell)"}',
      readjson("$(sys.inputdir)/host/APP.json"));

  files:
    "$(app[home])/." create => "true", perms => mode("0755");
TEMPLATED
PLAIN
    "$(app[home])/current.conf" link_from => symlink("$(app[home])/app.conf");
}
"""
_CF_TEMPLATED = """\
    "$(app[home])/NAME"
      create => "true",
      perms => mode("0640"),
      edit_defaults => no_backup,
      template_method => "mustache",
      edit_template => "$(this.promise_dirname)/NAME.mustache",
      template_data => @(app);
"""
_CF_PLAIN = """\
    "$(app[home])/NAME"
      perms => mode("0644"),
      copy_from => by_content("$(this.promise_dirname)/NAME");
"""
_MUSTACHE = {
    "app.conf": "[APP]\nport = {{port}}\npassword = {{password}}\n"
    "{{#peers}}\npeer = {{.}}\n{{/peers}}\n",
    "env": "NAME=APP\nSHELL={{shell}}\nWORKERS={{workers}}\n",
    "site.conf": "# {{name}}\nRedirect /APP http://localhost:{{port}}/\n",
}

_CLASS = """\
class APP ($home, $port, $workers, $password, $limits, $peers) {
  $shell = $facts['os']['family'] ? { 'RedHat' => '/bin/bash', default => '/bin/dash' }

  file { $home: ensure => directory, mode => '0755' }
  ['app.conf', 'env', 'site.conf'].each |$file| {
    file { "${home}/${file}": content => epp("APP/${file}.epp"), mode => '0640' }
  }
  ['README', 'run.sh'].each |$file| {
    file { "${home}/${file}": content => file("APP/${file}"), mode => '0644' }
  }
  file { "${home}/current.conf": ensure => link, target => "${home}/app.conf" }
}
"""
_EPP = {
    "app.conf": "[APP]\nport = <%= $APP::port %>\npassword = <%= $APP::password %>\n"
    "<% $APP::peers.each |$peer| { %>peer = <%= $peer %>\n<% } -%>\n",
    "env": "NAME=APP\nSHELL=<%= $APP::shell %>\nWORKERS=<%= $APP::workers %>\n",
    "site.conf": "# <%= $APP::name %>\nRedirect /APP http://localhost:<%= $APP::port %>/\n",
}
_HIERA = "{version: 5, hierarchy: [{name: common, path: common.yaml}]}\n"


def _for_each_name(promise, names):
    return "".join(promise.replace("NAME", name) for name in names)


def cfengine(apps, top):
    """The files of CFEngine's `inputs` folder."""
    bundle = _BUNDLE.replace("TEMPLATED\n", _for_each_name(_CF_TEMPLATED, _MUSTACHE))
    bundle = bundle.replace("PLAIN\n", _for_each_name(_CF_PLAIN, workload.FILES))
    one = {"main.cf": bundle, "defaults.json": json.dumps(_DEFAULTS), **workload.FILES}
    one |= {f"{name}.mustache": text for name, text in _MUSTACHE.items()}
    tree, names = workload.for_each_app(one, apps, top), workload.names(apps)
    for number, app in enumerate(names):
        tree[f"host/{app}.json"] = json.dumps({"workers": workload.workers(number)})
    promises = _PROMISES.replace("INPUTS", ", ".join(f'"{app}/main.cf"' for app in names))
    tree["promises.cf"] = promises.replace("BUNDLES", ", ".join(f'"{app}"' for app in names))
    return tree


def puppet(apps, top):
    """The files of a Puppet environment."""
    defaults = {f"APP::{key}": value for key, value in _DEFAULTS.items() if key != "name"}
    one = {"manifests/init.pp": _CLASS, "hiera.yaml": _HIERA}
    one["data/common.yaml"] = json.dumps(defaults)
    one |= {f"templates/{name}.epp": text for name, text in _EPP.items()}
    one |= {f"files/{name}": text for name, text in workload.FILES.items()}
    modules, names = workload.for_each_app(one, apps, top), workload.names(apps)
    data = {f"{app}::workers": workload.workers(number) for number, app in enumerate(names)}
    return {f"modules/{path}": text for path, text in modules.items()} | {
        "manifests/site.pp": "".join(f"include {app}\n" for app in names),
        "hiera.yaml": _HIERA,
        "data/common.yaml": json.dumps(data),
    }
