# Gives each host the user-data of its role, and its own name. Write one file for each role first:
#
#   localsalt user-data https://git.example.org/infra.git --grain 'roles=[web]' \
#       --repository https://example.org/localsalt --repository-key localsalt.asc > web.yaml
#
# This file is tested. servers.tf has never run against a cloud.

variable "hosts" {
  description = "The role of each host, by its full name, which becomes its id."
  type        = map(string)
  default = {
    "web1.example.org" = "web"
    "web2.example.org" = "web"
  }
}

locals {
  # file(), since templatefile() would read the script's $ signs.
  user_data = {
    for name, role in var.hosts : name => join("", [
      file("${path.module}/${role}.yaml"),
      yamlencode({ fqdn = name, prefer_fqdn_over_hostname = true }),
    ])
  }
}

output "user_data" {
  value     = local.user_data
  sensitive = true
}
