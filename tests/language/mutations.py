"""Damages valid texts, for the tests of parsers."""

import re

from hypothesis import strategies as st

TOKEN = re.compile(r"\w+|\s|.")
ODD = [
    *"'\"()&.,;$-*/|=<>\n\r\t\0 ²٣ßİ\u2028\x0c\x85\U00100000",
    "",
    "END",
    "&A.EVAL",
    "&A",
    "-*",
    "9" * 5000,
    "\n-L\n",
    "\n-GOTO L\n",
]


@st.composite
def mutations(draw, samples):
    """A sample with some of its tokens dropped, or replaced by others of any sample or by awkward ones."""
    tokens = TOKEN.findall(draw(st.sampled_from(samples)))
    others = st.sampled_from(ODD) | st.sampled_from(sorted(set(TOKEN.findall(" ".join(samples)))))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(tokens)))
        tokens[start : start + draw(st.sampled_from([0, 1, 1, 2, 5, 1000]))] = draw(st.lists(others, max_size=2))
    return "".join(tokens)
