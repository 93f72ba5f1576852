"""Containers, images, networks and volumes of Docker or Podman."""
