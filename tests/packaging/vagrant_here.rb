# Runs Vagrant's salt provisioner, as /vagrant/Vagrantfile sets it up, on this very machine.
require "vagrant"
require "fileutils"
require "ostruct"

class Here
  def test(command) = system(command)
  def sudo(command, *) = system(command, exception: true)
  def upload(from, to) = FileUtils.cp(from, to)
end

env = Vagrant::Environment.new(cwd: "/vagrant", ui_class: Vagrant::UI::Basic)
config = env.vagrantfile.config
settings = config.vm.provisioners.first.config
provisioner = Vagrant.plugin("2").manager.provisioners[:salt]
provisioner.new(OpenStruct.new(env: env, config: config, communicate: Here.new), settings).provision
