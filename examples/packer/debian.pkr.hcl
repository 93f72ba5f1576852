# Bakes a Debian 12 root file system whose clones follow a repository. As root, on a machine that
# has localsalt and mmdebstrap:
#
#   packer build -var repo=https://git.example.org/infra.git debian.pkr.hcl
#
# It uses only what is built into Packer. With a chroot builder, such as amazon-chroot, keep the
# `localsalt bake` line and give it that builder's mount path.
#
# Run: `packer validate` and `packer fmt -check`, with Packer 1.15. Not run: `packer build`.

variable "repo" {
  type = string
}

variable "role" {
  type    = string
  default = "web"
}

variable "root" {
  type    = string
  default = "output/root"
}

source "null" "debian" {
  communicator = "none"
}

build {
  sources = ["source.null.debian"]

  provisioner "shell-local" {
    env = {
      REPO = var.repo
      ROLE = var.role
      ROOT = var.root
    }
    inline = [
      "mkdir -p \"$ROOT\"",
      "mmdebstrap --include=systemd-sysv,dbus,python3,ca-certificates,linux-image-cloud-amd64 bookworm \"$ROOT\"",
      "localsalt bake \"$ROOT\" \"$REPO\" --enroll --grain \"roles=[$ROLE]\"",
      "tar --create --numeric-owner --xattrs --acls --file \"$ROOT.tar\" --directory \"$ROOT\" .",
    ]
  }
}
