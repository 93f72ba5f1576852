"""Containers, images, networks and volumes of Docker or Podman.

The engine is at `docker.url` in the config, grains or pillar; else at `DOCKER_HOST`; else at the
usual socket of Docker or of Podman. `docker.version` fixes the version of its API. Logins come from
`docker-registries` in the pillar, and from any key that ends in `-docker-registries`.
"""

from localsalt.modules.docker import commands, containers, images, networks, system, volumes

__all__ = ["commands", "containers", "images", "networks", "system", "volumes"]
