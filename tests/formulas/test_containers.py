"""The containers formula, on a real engine. No test host can run one, so none is installed."""

from tests.formulas.support import ROOTS, example


def test_its_example_runs_and_is_taken_away_again(compose):
    engine = compose.engine
    pillar = example("containers") + "  engine: external\n"
    for name, tag in (("till", "2.4.1"), ("player", "1.8")):
        pillar = pillar.replace(f"registry.example.org/shop/{name}:{tag}", engine.publish(tag))
    compose.configure(file_roots=ROOTS)

    def changed(pillar):
        compose.set_pillar(pillar)
        result = compose.call("state.apply", "containers")
        assert result.status == 0, result.output
        return [key for key, state in result.states.items() if state["changes"]]

    assert changed(pillar)
    assert (engine.page(8080), sorted(engine.containers())) == ("2.4.1", ["signs-player-1", "till"])
    assert changed(pillar) == []

    changed("""
        containers:
          engine: external
          networks: {shop: {absent: true}}
          containers: {till: {absent: true}}
          projects: {signs: {absent: true}}
    """)
    assert (engine.containers(), engine.networks(), engine.volumes()) == ({}, {}, ["till-data"])
