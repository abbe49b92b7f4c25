"""Which files a name brings, and what is said when it brings none."""

import pytest

from hub.samples import INDEX, SHARDS, SMALL_FILES, WEIGHTS, files, one_gguf, sharded

PARTS = [f"Q4_K_M/m-Q4_K_M-0000{part}-of-00002.gguf" for part in (1, 2)]
GGUFS = ["m-Q8_0.gguf", *PARTS, "m-Q4_K_S.gguf", "mmproj-Q4_K_M.gguf", "config.json", "README.md"]


def test_gguf_repository_with_no_tag_brings_all_of_q4_k_m_and_nothing_else(hub, user):
    published = hub.publish("org/m", files(*GGUFS))
    snapshot = user.folder("org/m") / "snapshots" / published.commit
    expected = {"model": "org/m:Q4_K_M", "path": str(snapshot / PARTS[0]), "bytes": 4000, "downloaded_bytes": 4000}
    assert user.json("pull", "org/m") == expected
    assert hub.sent == PARTS
    assert all((snapshot / part).read_bytes() == published.files[part] for part in PARTS)


def test_unknown_tag_lists_those_present_and_writes_nothing(hub, user):
    hub.publish("org/m", files(*GGUFS))
    assert "no single model tagged Q9. It has Q4_K_M, Q4_K_S, Q8_0." in user.refusal("pull", "org/m:Q9")
    assert not user.cache.exists()


def test_cached_tag_is_not_taken_for_the_default(hub, user):
    hub.publish("org/m", files(*GGUFS))
    assert user.pull("org/m:q8_0").name == "m-Q8_0.gguf"
    assert user.resolve("org/m").name == "m-Q4_K_M-00001-of-00002.gguf"


def test_tiktoken_file_comes_with_its_settings_and_no_code(hub, user):
    wanted = ["config.json", "tiktoken.model", "tokenizer_config.json", "chat_template.jinja", "model.safetensors"]
    hub.publish("org/m", files(*wanted, "tokenization_kimi.py"))
    user.pull("org/m")
    assert sorted(hub.sent) == sorted(wanted)
    assert user.models() == {"org/m": True}


def test_modelopts_settings_come_with_its_weights(hub, user):
    wanted = [*SMALL_FILES, "hf_quant_config.json", "model.safetensors"]
    hub.publish("org/m", files(*wanted))
    user.pull("org/m")
    assert sorted(hub.sent) == sorted(wanted)


def test_safetensors_repository_brings_the_shards_that_its_index_names(hub, user):
    published = hub.publish("org/m", sharded())
    folder = user.pull("org/m")
    assert sorted(hub.sent) == sorted([*SMALL_FILES, INDEX, *SHARDS])
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {
        path: published.files[path] for path in hub.sent
    }


def test_without_weights_brings_only_config_and_tokenizer_and_the_rest_can_follow(hub, user):
    hub.publish("org/m", sharded())
    folder = user.resolve("org/m", "without-weights")
    assert sorted(hub.sent) == sorted(path.name for path in folder.iterdir()) == sorted(SMALL_FILES)
    assert user.models() == {}
    assert user.resolve("org/m") == folder
    assert hub.sent[len(SMALL_FILES) :] == [INDEX, *SHARDS]


def test_repository_with_no_usable_weights_still_gives_its_config(hub, user):
    hub.publish("org/m", files("config.json", "pytorch_model.bin"))
    assert "holds neither a GGUF nor model.safetensors" in user.refusal("pull", "org/m")
    assert (user.resolve("org/m", "without-weights") / "config.json").exists()


@pytest.mark.parametrize("missing", [PARTS[1], SHARDS[1]])
def test_unfinished_upload_is_refused_before_any_weights(hub, user, missing):
    content = files(*PARTS) if missing in PARTS else sharded()
    del content[missing]
    hub.publish("org/m", content)
    assert "lacks some parts" in user.refusal("pull", "org/m")
    assert set(hub.sent) <= {INDEX}


def test_file_names_with_spaces_and_other_letters_work(hub, user):
    published = hub.publish("org/m", files("modèle #1 100%?-Q4_K_M.gguf"))
    path = user.pull("org/m")
    assert {path.name: path.read_bytes()} == published.files


def test_names_from_the_server_cannot_leave_the_cache(hub, user, tmp_path):
    escapes = ["../../../../a-Q4_K_M.gguf", f"{tmp_path}/b-Q4_K_M.gguf", "x/../../../../../c-Q4_K_M.gguf"]
    published = hub.publish("org/m", files(*escapes, "d-Q4_K_M.gguf"))
    published.tree[-1]["lfs"]["oid"] = "../../../d"
    result = user.run("pull", "org/m", status=1)
    assert result.stderr.count("is not valid") == 4
    published.commit = "../../.."
    assert "does not answer as a Hugging Face hub does" in user.refusal("pull", "org/m")
    assert list(tmp_path.rglob("*")) == [user.home]


def test_index_cannot_name_a_shard_outside_the_repository(hub, user):
    hub.publish("org/m", {**sharded(), INDEX: b'{"weight_map": {"a": "../../x.safetensors"}}'})
    assert "lacks some parts" in user.refusal("pull", "org/m")


@pytest.mark.parametrize("token", [None, "hf_right"])
def test_mistyped_repository_is_named(user, token):
    assert "shows no repository named org/typo. Check the spelling" in user.refusal(
        "pull", "org/typo", env={"HF_TOKEN": token}
    )
    assert not user.cache.exists()


def test_mistyped_file_is_reported_as_a_file_and_is_not_sent_to_the_hub(hub, user):
    for path in ("models/x.gguf", "x.gguf", "./models/x", "a/b/c"):
        assert user.resolve_refusal(path).startswith("there is no file")
    assert hub.seen == []


def test_mistyped_folder_is_reported_as_both_path_and_repository(user, dead_endpoint):
    both = "there is no file or folder named models/granite, and "
    assert user.resolve_refusal("models/granite").startswith(both + "http://127.0.0.1")
    assert user.resolve_refusal("models/granite", env={"HF_ENDPOINT": dead_endpoint}).startswith(both + "cannot reach")


def test_local_path_wins_over_a_repository_of_the_same_name(hub, user):
    hub.publish("org/m", one_gguf())
    (user.home / "org/m").mkdir(parents=True)
    assert str(user.resolve("org/m")) == "org/m"
    assert hub.seen == []


def test_repository_named_like_a_file_works_once_pulled(hub, user):
    hub.publish("org/m.gguf", one_gguf())
    assert user.pull("org/m.gguf") == user.resolve("org/m.gguf")


def test_dangling_link_is_named_for_what_it_is(user):
    (user.home / WEIGHTS).symlink_to("gone")
    assert "is a link to gone" in user.resolve_refusal(WEIGHTS)


@pytest.mark.parametrize("command", ["pull", "remove"])
def test_malformed_name_is_wrong_usage(user, command):
    assert "Write org/repo" in user.run(command, "../x", status=2).stderr
