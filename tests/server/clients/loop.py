"""The tool loop that every real client is put through."""

from tests.server.dialects.kit import CATS, DOGS, THINK_SAY_CALL, post


class Loop:
    """A scripted exchange: reasoning, text and two calls at once, then an answer."""

    answer = "Both are in pets.txt."

    def __init__(self, server):
        self.server, self.calls = server, []
        self.cue = server.cue(THINK_SAY_CALL, self.answer, record=True)
        self.question = f"Where are the cats and dogs? {self.cue}"

        def grep(path: str, pattern: str) -> str:
            """Search files."""
            self.calls.append({"path": path, "pattern": pattern})
            return f"found in {path}"

        self.grep = grep

    def check(self, answer, keeps_reasoning=True):
        """The calls ran, and the second prompt held the first turn with its results in order."""
        assert answer == self.answer
        assert sorted(self.calls, key=lambda given: given["path"]) == [CATS, DOGS]
        ids = self.server.recorded_prompt(self.cue)
        prompt = post(self.server, "/detokenize", {"tokens": ids})["prompt"]
        turn = THINK_SAY_CALL if keeps_reasoning else THINK_SAY_CALL.partition("</think>\n\n")[2]
        results = [f"<tool_response>\nfound in {path}\n</tool_response>" for path in (".", "docs")]
        assert f"{turn}<|im_end|>\n<|im_start|>user\n" + "\n".join(results) in prompt
