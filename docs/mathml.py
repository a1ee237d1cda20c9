"""A MkDocs hook that turns formulas into MathML, so that pages need no script to show them."""

import html
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<span class="arithmatex">\\\((.*?)\\\)</span>', re.DOTALL)


def on_page_content(content, **_):
    return FORMULA.sub(lambda match: convert(html.unescape(match[1])), content)
