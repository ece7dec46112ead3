import json

import pytest

from causalworld.benchmark.episodes import find_code

DRAFT, CODE = "```python\ndraft()\n```", "```python\nanswer()\n```"


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{{}}\n```\n```\nsome output\n```\n```Python\nanswer()\n```\n{DRAFT}",
        "1. First:\r\n\r\n   ```py\r\n   answer()\r\n   ```",
        "1. Run: ```python\n   answer()\n   ```",
        "> ```python\n> answer()\n> ```",
        "Here it is: ```python\nanswer()\n```",
        "Here it is:```\nanswer()```",
        "So ```python answer()``` should do.",
        "```python\nanswer()\n``` That is all.",
        "```tool_code\nanswer()\n```\n```tool_output\n1\n```",
        "```python title='a.py'\nanswer()\n```",
        f"I will send ```python``` blocks, and no `<think>` tags.\n{CODE}",
        f"<think>\n{DRAFT}\n</think>\n{CODE}",
        f"<think>```python\nunclosed(</think>{CODE}",
        f"Hm.\n{DRAFT}\n</think>\n\n{CODE}",
        f"[THINK]{DRAFT}[/THINK]Well. <THINKING>{DRAFT}</THINKING>{CODE}",
        f"<|channel|>analysis<|message|>\n{DRAFT}\n<|end|><|channel|>final<|message|>{CODE}",
        f"{CODE}\n<think>\n{DRAFT}",
        f"<think>```python\n# No, that won't do.</think>\n{CODE}",
        f"<think>I need a ```\nfence, don't I?</think> I'll send\n{CODE}",
        f"```python\ndraft(\n{CODE}",
        f"<tool_call>\n{CODE}\n</tool_call>",
        "~~~python\nanswer()\n~~~",
        "````python\nanswer()\n````",
    ],
)
@pytest.mark.parametrize("cut_off", [False, True])
def test_code_is_found_as_models_write_it(reply, cut_off):
    assert find_code(reply, cut_off=cut_off) == "answer()\n"


@pytest.mark.parametrize(
    "reply", [f"<think>\n{DRAFT}\n</think>", f"<think>\n{DRAFT}", f"{DRAFT}\n</think>", "```sh\nls\n```", ""]
)
def test_reasoning_is_never_run(reply):
    assert find_code(reply) is None


@pytest.mark.parametrize("ending", ["", "\n", "\n``", "\n\n\n"])
def test_an_unclosed_block_runs_only_if_the_model_chose_to_stop(ending):
    assert find_code(f"```python\nanswer(){ending}", cut_off=False).startswith("answer()")
    assert find_code(f"```python\nanswer(){ending}") is None


AWKWARD = [
    "print('<think>', \"</think>\", '```')\n",
    "# No <think> here.\nanswer()\n",
    "answer()  # Drop all before </think> first.\n",
    "print('a <think> b')\nprint('c </think> d [THINK] <tool_call> e')\n",
    'report = """\n```python\ndraft()\n```\n</think>\n"""\nanswer()\n',
    "report = r'''Don't:\n```\n'''\nanswer()\n",
    "print('```python draft()```', \"it's \\\" ```\")\n",
    "# It goes in ```python fences, and ends with ```\nanswer()\n",
]


def hermes(name, arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


FORMS = {
    "block": lambda code: f"```python\n{code}```",
    "JSON call": lambda code: hermes("python", {"code": code}),
    "JSON in JSON": lambda code: hermes("run_code", json.dumps({"input": code})),
    "unclosed call": lambda code: hermes("python", {"code": code}).removesuffix("</tool_call>"),
    "listed call": lambda code: "[TOOL_CALLS]" + json.dumps([{"name": "run", "arguments": {"code": code}}]),
    "parameters": lambda code: (
        f"<tool_call>\n<function=python>\n<parameter=code>\n{code}</parameter>\n</function>\n</tool_call>"
    ),
    "keys": lambda code: (
        f"<tool_call>python\n<arg_key>code</arg_key>\n<arg_value>{code}</arg_value></tool_call>"
    ),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_tags_and_fences_in_strings_and_comments_stay_in_the_code(form):
    for code in AWKWARD:
        compile(code, "<turn>", "exec")
        for before in ("", "Now: ", f"<think>{DRAFT}</think>", f"{DRAFT}</think>"):
            assert find_code(f"{before}{form(code)}\nDone.\n{DRAFT}") == code


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_nor_do_they_let_out_code_that_is_only_thought_of(form):
    for code in AWKWARD:
        for opening in ("<think>", ""):
            assert find_code(f"{opening}{form(code)}\n{DRAFT}\n</think>{CODE}") == "answer()\n"


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_code_that_is_cut_anywhere_runs_whole_or_not_at_all(form):
    reply = form("first()\nsecond()\n")
    found = {find_code(reply[:length], cut_off=True) for length in range(len(reply) + 1)}
    assert found == {None, "first()\nsecond()\n"}


def test_a_call_written_as_text_may_name_a_bound_function_or_hold_raw_lines():
    bought = find_code(hermes("request_experiment", {"kind": "knockdown", "protein": "PROT_0001"}))
    assert bought == "print(request_experiment('knockdown', 'PROT_0001'))\n"
    assert find_code('<tool_call>{"name": "python", "arguments": {"code": "a\nb"}}') == "a\nb\n"
    assert find_code(hermes("search", {"query": "BNP"})) is None


def test_a_string_that_never_ends_is_run_so_that_python_says_so():
    assert find_code('```python\nprint("""a)\n```\nDone.', cut_off=False) == 'print("""a)\n'
