"""Containers in a review, which asks no engine."""


def test_check_reads_the_arguments_of_containers_and_networks(infra):
    report = infra.check(
        {
            "states/top.sls": "base: {'*': [main]}",
            "states/main.sls": """
                fine: {docker_container.running: [image: app, port_bindings: ['8080:80']]}
                typo: {docker_container.running: [image: app, enviroment: {A: 1}]}
                shop: {docker_network.present: [subnet: 10.9.0.0/99]}
                """,
        }
    )
    typo, subnet = (error["message"] for error in report["errors"])
    assert "did you mean 'environment'" in typo
    assert "'subnet' is not valid" in subnet
