"""Fixtures that render with Sluice and with transformers, and make a small model folder."""

import json
import subprocess
import warnings

import pytest

from jinja.conversations import CONTROL_TOKENS


@pytest.fixture(scope="session")
def probe(build_dir):
    """Answers a list of jobs in one process; probe.cpp describes them. `prefix` is a command to run it under."""

    def run(jobs, prefix=()):
        lines = "".join(json.dumps(job) + "\n" for job in jobs)
        command = [*prefix, build_dir / "tests" / "jinja_probe"]
        result = subprocess.run(command, input=lines.encode(), capture_output=True, timeout=1200, check=False)
        answers = [json.loads(line) for line in result.stdout.splitlines()]
        assert result.returncode == 0, f"{str(jobs[len(answers) :][:1])[:2000]}: {result.stderr.decode()}"
        return answers

    return run


@pytest.fixture(scope="session")
def render(probe):
    """Sluice's answer for one template and request."""
    return lambda source, request: probe([{"source": source, "request": request}])[0]


@pytest.fixture(scope="session")
def reference():
    """What apply_chat_template gives for a template and a request, or None where it raises."""
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()))

    def run(source, request):
        options = {name: request[name] for name in ("tools", "documents") if name in request}
        options["add_generation_prompt"] = request.get("add_generation_prompt", True)
        options.update(request.get("chat_template_kwargs", {}))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return tokenizer.apply_chat_template(
                    request["messages"], chat_template=source, tokenize=False, **options
                )
        except Exception:  # a template can raise anything that Python can
            return None

    return run


@pytest.fixture(scope="session")
def templates(corpus):
    found = {path.stem: path.read_text(encoding="utf-8") for path in sorted((corpus / "templates").glob("*.jinja"))}
    assert found
    return found


@pytest.fixture
def model(tmp_path):
    """A folder with no weights and no template. Its tokenizer has a token for each byte, and adds a start token."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(CONTROL_TOKENS)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", len(alphabet))])
    folder = tmp_path / "a módel"
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": true}')
    return folder
