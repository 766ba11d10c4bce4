from lakehouse_assets_tests import model


def test_the_lake_agrees_with_a_plain_model_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr("lakehouse_assets.exports.blocks.BLOCK_BYTES", 300)
    assert model.series(tmp_path, seed=0, steps=150).keys() == model.WEIGHTS.keys()
