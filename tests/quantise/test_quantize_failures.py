"""`sluice quantize` in little memory, on a full disk, killed, and given the wrong things."""

import json
import re
import resource
import shutil
import signal
import subprocess

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as TensorType

from bench.gguf_export import model_tensors
from model import tiny_models

EARLIER = b"what was there before"


def with_hollow_tensor(wide, path, shape):
    """The wide model and one more tensor of F16 zeros, which takes no disk."""
    metadata, tensors = tiny_models.metadata(wide.model), model_tensors(wide.model)
    writer = gguf.GGUFWriter(path, metadata.pop("general.architecture"))
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)
    for tensor in tensors:
        writer.add_tensor_info(tensor.name, tensor.shape, np.dtype(np.float32), tensor.size_bytes, tensor.type)
    hollow_bytes = 2 * int(np.prod(shape))
    writer.add_tensor_info("hollow.weight", shape, np.dtype(np.float16), hollow_bytes, TensorType.F16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in tensors:
        writer.write_tensor_data(np.ascontiguousarray(tensor.contents()))
    writer.close()
    with path.open("ab") as file:
        file.truncate(file.tell() + hollow_bytes)
    return path


@pytest.fixture
def out(tmp_path):
    path = tmp_path / "written" / "out.gguf"
    path.parent.mkdir()
    path.write_bytes(EARLIER)
    return path


@pytest.fixture
def refusal(sluice, out):
    """The message, once it is known that nothing was lost and nothing left behind."""

    def run(*args, status=1):
        result = sluice("quantize", *args, check=False)
        assert (result.returncode, result.stdout) == (status, "")
        assert_untouched(out)
        return result.stderr

    return run


def assert_untouched(out):
    assert list(out.parent.iterdir()) == [out]
    assert out.read_bytes() == EARLIER


def test_least_memory_that_is_asked_for_is_enough_for_a_far_larger_tensor(sluice, refusal, build_dir, wide, out):
    if "SLUICE_SANITIZE:STRING=\n" not in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("a sanitizer takes memory of its own")
    source = with_hollow_tensor(wide, out.parent.parent / "source.gguf", (16, 1024, 4096))
    budget_mib = int(re.search(r"needs (\d+) MiB of memory", refusal(source, out, "--memory", "1M"))[1]) + 1
    assert budget_mib < 64
    result = sluice("quantize", source, out, "--type", "q8_0", "--memory", f"{budget_mib}M", "--threads", 16, "--json")
    assert json.loads(result.stdout)["peak_memory_bytes"] <= budget_mib * 2**20
    out.unlink()


def test_too_little_disk_is_refused_at_the_start(refusal, wide, out):
    matrices = shutil.disk_usage(out.parent).free // 2**30 + 8
    try:
        source = with_hollow_tensor(wide, out.parent.parent / "source.gguf", (matrices, 2**15, 2**15))
    except OSError as error:
        pytest.skip(f"no sparse file can be larger than this disk: {error}")
    message = refusal(source, out, "--type", "Q8_0")
    source.unlink()
    assert re.search(r"out\.gguf needs [\d.]+ [GT]iB of disk, but .* free\. Make room", message)


def test_disk_that_fills_up_loses_nothing(build_dir, wide, out):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    command = [build_dir / "sluice", "quantize", wide.gguf, out]
    result = subprocess.run(command, preexec_fn=limit_files, capture_output=True, check=False)
    assert result.returncode == 1
    assert b"Make room" in result.stderr
    assert_untouched(out)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_interrupt_loses_nothing_and_leaves_nothing(build_dir, wide, out, number):
    def heed_it():
        signal.signal(number, signal.SIG_DFL)  # a shell's background job ignores some

    source = with_hollow_tensor(wide, out.parent.parent / "source.gguf", (64, 4096, 4096))
    command = [build_dir / "sluice", "quantize", source, out, "--threads", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed_it) as process:
        assert b"writing" in process.stderr.readline()
        process.send_signal(number)
    assert process.returncode == -number
    assert_untouched(out)


def test_second_writer_is_refused_and_a_killed_one_loses_nothing(sluice, quantize, build_dir, wide, out):
    source = with_hollow_tensor(wide, out.parent.parent / "source.gguf", (64, 4096, 4096))
    with subprocess.Popen([build_dir / "sluice", "quantize", source, out], stderr=subprocess.PIPE) as first:
        try:
            assert b"writing" in first.stderr.readline()
            first.send_signal(signal.SIGSTOP)
            assert "another process is writing" in sluice("quantize", wide.gguf, out, check=False).stderr
        finally:
            first.kill()
    assert out.read_bytes() == EARLIER
    assert sluice("plan", f"{out}.partial", check=False).returncode == 1

    assert quantize(wide.gguf, out).read_bytes() == quantize(wide.gguf, source).read_bytes()
    assert list(out.parent.iterdir()) == [out]


def test_weight_that_is_not_a_number_is_named(refusal, wide, out):
    source = shutil.copy(wide.gguf, out.parent.parent)
    [tensor] = [tensor for tensor in gguf.GGUFReader(source, "r+").tensors if tensor.name == "blk.2.ffn_up_exps.weight"]
    tensor.data[4, 200, 7] = np.nan
    assert "blk.2.ffn_up_exps.weight holds a weight that is NaN" in refusal(source, out, "--threads", 2)


def test_wrong_arguments_are_refused(refusal, wide, out):
    link = out.parent.parent / "link.gguf"
    link.symlink_to(wide.gguf)
    assert "weights that are to be read" in refusal(link, wide.gguf, status=2)
    (link.parent / "folder.gguf").mkdir()
    assert "not a plain file" in refusal(wide.gguf, link.parent / "folder.gguf", status=2)
    assert "does not end in .gguf" in refusal(wide.folder, wide.folder / "config.json", status=2)
    assert "Q4_K_M, Q5_K_M, Q6_K, Q8_0" in refusal(wide.gguf, out, "--type", "Q3_K", status=2)
    assert "cannot write" in refusal(wide.gguf, out / "inside.gguf")
    assert "no weights" in refusal(shutil.copy(wide.folder / "config.json", link.parent), out)
