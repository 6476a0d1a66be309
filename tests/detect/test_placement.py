import onnxruntime
import pytest

from agent.daemon.readiness import describe
from agent.detect.placement import PROVIDERS, joined, providers_in
from agent.engine import Engine
from agent.settings import ModelSettings


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ({"FusedConv": "cuda", "Shape": "cpu"}, "cuda"),
        ({"ConvInteger": "cpu", "Relu": "cuda", "MemcpyFromHost": "cuda"}, "cpu"),
        ({"Conv": "cuda", "DynamicQuantizeLSTM": "cpu"}, "cuda+cpu"),
        ({"TRTKernel_graph_main_1_0": "tensorrt", "Gemm": "cuda"}, "tensorrt+cuda"),
        ({"Mul": "cuda"}, "cuda"),
    ],
)
def test_only_heavy_operators_say_where_a_model_runs(nodes, expected):
    profile = [{"args": {"op_name": name, "provider": PROVIDERS[where]}} for name, where in nodes.items()]
    assert joined(providers_in([{"name": "model_run", "args": {}}, *profile])) == expected


def test_ready_says_cpu_when_the_provider_starts_but_takes_no_work(monkeypatch):
    """The CPU build has this second provider, which supports none of the models' operators."""
    if "AzureExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs a provider that takes no work")
    monkeypatch.setitem(PROVIDERS, "cuda", "AzureExecutionProvider")
    about = describe(Engine(ModelSettings(provider="cuda")))
    assert (about["provider"], set(about["placement"].values())) == ("cpu", {"cpu"})
    assert "runs on cpu, because the cuda provider lacks" in about["warnings"][-1]
