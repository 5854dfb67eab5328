import itertools

from hypothesis import given
from hypothesis import strategies as st

from toolwire.models.output.decoding import Decoder
from toolwire.models.request.request import Sampling

LETTERS = st.text("ab é🐈", max_size=30)


@given(LETTERS, st.lists(st.text("ab é🐈", min_size=1, max_size=4), max_size=3), st.data())
def test_any_tokens_in_any_steps_give_the_text_before_the_first_stop(text, stops, data):
    raw = text.encode()
    cuts = [0, *sorted(data.draw(st.sets(st.integers(0, len(raw))))), len(raw)]
    tokens = dict(enumerate(raw[start:end] for start, end in itertools.pairwise(cuts)))
    decoder, step = Decoder(tokens, Sampling(stop=stops)), data.draw(st.integers(1, 5))
    said = ""
    for start in range(0, len(tokens), step):
        if not decoder.stop_string:
            said += decoder.feed(list(tokens)[start : start + step])
    found = [(text.find(stop) + len(stop), text.find(stop)) for stop in stops if stop in text]
    assert said + decoder.finish() == (text[: min(found)[1]] if found else text)
    assert bool(decoder.stop_string) == bool(found)
