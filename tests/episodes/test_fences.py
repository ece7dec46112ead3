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
    assert find_code(f"```python\nanswer(){ending}").startswith("answer()")
    assert find_code(f"```python\nanswer(){ending}", cut_off=True) is None


def test_tags_and_fences_in_strings_stay_in_the_code():
    code = "print('<think>', \"</think>\", '```')\n"
    assert find_code(f"```python\n{code}```") == code
