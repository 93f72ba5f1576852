# Any provider's server takes the same text. This one is Hetzner's.

terraform {
  required_providers {
    hcloud = { source = "hetznercloud/hcloud" }
  }
}

resource "hcloud_server" "host" {
  for_each    = var.hosts
  name        = each.key
  image       = "debian-13"
  server_type = "cx23"
  user_data   = local.user_data[each.key]

  # User-data counts only at the first boot, and a change to it would replace the server.
  lifecycle {
    ignore_changes = [user_data]
  }
}
