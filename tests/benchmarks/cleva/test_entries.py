"""What a run entry, a .conf file and the command's flags select."""

import pytest

ROWS = [{"text": f"第{n}句", "label": [f"答{n}"]} for n in range(10)]
TWO = [{"input": "{text}？"}, {"input": "问：{text}"}]
CHOICE = {"text": "好吃", "choices": ["好", "差"], "label": [0]}
SEPARATE = {"input": "{text}", "meta": {"mul_as_gen": False}}


@pytest.fixture
def suite(data):
    for path in ("subject_knowledge/art", "subject_knowledge/law", "opinion_mining"):
        data(path, ROWS, TWO, train=ROWS)


def ids(cli, *arguments):
    return [line["item"] for line in cli("prompts", *arguments).lines]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("task=subject_knowledge", ["art/p0/0", "art/p1/0", "law/p0/0", "law/p1/0"]),
        ("task=subject_knowledge,prompt_id=1", ["art/0", "law/0"]),
        ("task=subject_knowledge,subtask=law", ["p0/0", "p1/0"]),
        ("task=opinion_mining,prompt_id=0", ["0"]),
        ("task=opinion_mining,prompt_id=0,num_train_trials=2", ["t0/0", "t1/0"]),
        ("subjects=law,opinion_mining,prompt_id=0", ["0", "0"]),
    ],
)
def test_an_id_names_what_the_run_has_several_of(cli, suite, options, expected):
    assert ids(cli, f"cleva:{options}", "--limit", 1) == expected


def test_a_sample_is_shared_among_the_parts(cli, suite):
    drawn = ids(cli, "cleva:task=subject_knowledge", "--sample", 8)
    assert [name[:6] for name in drawn[::2]] == ["art/p0", "art/p1", "law/p0", "law/p1"]


def test_helms_subset_keeps_its_order_and_the_rows_own_numbers(cli, suite):
    assert ids(cli, "cleva:task=opinion_mining,prompt_id=0,max_eval_instances=3") == list("284")


def test_each_trial_has_its_own_shots(cli, data):
    data("opinion_mining", ROWS[9:], TWO[:1], train=ROWS, sample_train=False)
    lines = cli("prompts", "cleva:num_train_trials=2,max_train_instances=1", "--shots", 3).lines
    assert [line["prompt"] for line in lines] == [f"第{n}句？答{n}\n\n第9句？" for n in (0, 1)]


def test_the_same_settings_sign_the_same_however_they_are_written(cli, suite, replay):
    model = replay(["答0"])

    def signature(options):
        entry = f"cleva:task=opinion_mining,prompt_id=0{options}"
        return cli("run", entry, "--model", model, "--json").run["signature"]

    same = ["", ",shots=5", ",max_train_instances=5,version=v1,model=text,num_outputs=1"]
    assert len(set(map(signature, same))) == 1
    assert signature(",shots=4") != signature("") != signature(",temperature=1")


def test_a_conf_file_means_what_it_means_in_helm(cli, suite, serve, tmp_path):
    conf = tmp_path / "suite.conf"
    conf.write_text(
        """# These entries include ${nothing}.
        entries: [
          {description: "cleva:model=text,task=opinion_mining,version=v1", priority: 1}
          {description: "cleva:task=subject_knowledge,subtask=law,prompt_id=1", groups: ["a"]},
          {description: "cleva:task=subject_knowledge,subtask=art,prompt_id=1", priority: 2}
        ]""",
        encoding="utf-8",
    )
    model = serve(lambda prompt: "答0").model()
    runs = cli("run", f"{conf}:priority=1", "--model", model, "--limit", 2, "--json").json["runs"]
    assert [(run["label"], run["metrics"]["exact_match"]["value"]) for run in runs] == [
        ("cleva/opinion_mining/p0", 0.5),
        ("cleva/subject_knowledge/law/p1", 0.5),
    ]
    assert len(ids(cli, conf)) == 30


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("entries: [{description: ", "not valid HOCON"),
        ("entries: []", "no entry to run"),
        ("[1]", "wrong form"),
        ("entries: [{priority: 1}]", "`description`"),
        ('entries: [{description: "mmlu:subject=law"}]', "unknown benchmark of a run entry"),
        ('entries: [{description: "cleva:version=v1"}]', "names no task"),
        ('entries: [{description: "cleva:task=bias,run_code=true"}]', "'run_code' is no key"),
        ('include "other.conf"', "an include or a substitution"),
        ("entries: [{description: ${HOME}}]", "an include or a substitution"),
    ],
)
def test_a_bad_conf_file_is_named(cli, tmp_path, text, words):
    (tmp_path / "bad.conf").write_text(text, encoding="utf-8")
    said = cli("prompts", tmp_path / "bad.conf", status=2).err
    assert "bad.conf" in said
    assert words in said


def test_what_a_chat_model_cannot_do_is_skipped_with_a_notice(cli, data, serve):
    data("fact_checking", [CHOICE], [SEPARATE, SEPARATE | {"meta": {"mul_as_gen": True}}])
    model = serve(lambda prompt: "A").model()
    separate, both = "cleva:task=fact_checking,prompt_id=0", "cleva:task=fact_checking"
    run = cli("run", separate, both, "--model", model, "--json").run
    assert list(run["groups"]["template"]) == ["p1"]
    assert "likelihoods:false" in run["signature"]
    assert sum("skipped" in warning for warning in run["warnings"]) == 2
    assert "needs log-likelihoods" in cli("run", separate, "--model", model, status=2).err


def test_a_sample_gives_every_template_the_same_rows(cli, data):
    rows = [{"text": f"第{n}句", "label": ["好"]} for n in range(30)]
    data("opinion_mining", rows, [{"input": "{text}"}, {"input": "请看：{text}"}])
    asked = [line["item"].split("/") for line in cli("prompts", "cleva", "--sample", 6).lines]
    assert len(asked) == 6 and len({row for _, row in asked}) == 3
