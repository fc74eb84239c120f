"""No character of a reply is lost, unless it is Markdown's own markup."""

import random
import re
import string

from support.rigs.browser import IN_CHROMIUM
from support.sizes import sized

pytestmark = IN_CHROMIUM

DRAW = """async (sources) => {
  const { Markdown } = await import("./-/text/markdown.js");
  return sources.map((source) => {
    const markdown = new Markdown();
    markdown.show(source, true);
    const { element } = markdown;
    const tags = element.querySelectorAll("strong, em, s, a, code, .formula, li, th, td, h1, blockquote");
    const named = [...tags].map((tag) => `${tag.dataset.tex ? "tex" : tag.dataset.number ?? tag.localName}`
      + ` ${tag.dataset.tex ?? tag.textContent.trim()}`);
    document.body.append(element);
    const text = element.innerText;
    element.remove();
    return { text, tags: named.join("; ") };
  });
}"""

UNCHANGED = [
    *r"""
    2*3*4 = 24
    a * b * c
    x**2 + y**2
    (a+b)*(c+d)*(e+f) and 2*-3*-4
    长*宽*高，总价=单价*数量*折扣，边长**2 + 高**2
    f(*args, **kwargs) and g(*args, **kwargs)
    char *p = a*b, **q = c**d;
    __init__ and __main__.py
    /srv/_private_/a, _private_.py and obj._x_
    用户_名称_表.csv
    C:\me\_tmp\.env
    C:\Program Files\_old\*.txt and C:\$Recycle.Bin
    \\server\share and ..\_build\#1
    \d+\.\d+ and s/\(a\)/\1/
    ¯\_(ツ)_/¯
    *.py and *.js, or *.py,*.js
    **/*.py and src/**, or **/tests/**
    *_test.go and test_*
    /* a */ b /* c */
    COUNT(*), SUM(*), "*" and "*"
    0 */2 * * */3
    138****1234 and 139****5678
    ~/a ~/b
    /find?a=1&amp;b=2&copy=1
    https://a.invalid/a%20b/_c_/?d=1&amp;e=2&copy=1
    int *p = &sum;
    $5 and $10, or $5-$10
    5$ or 6$, 5 $ = 4 € = 5 $
    $HOME/$USER, ${a}${b} and $(CC)$(FLAGS)
    echo "$a" "$b" $? $# $$ and $$
    handlers[name](event) and [main.py](src/main.py)
    <std::vector> and <br>
    [1]: https://a.invalid "A title"
    [note]: important
    - 3
    - 3 is the answer
    > 5
    >= 5
    >>> x
    #
    # of items: 5
    42.
    """.strip().split("\n    "),
    "100\n- 20\n- 30\n= 50",
    "a\n=\nb",
    "def f():\n    return  1",
    "make \\\n  all",
]

MARKED_UP = {
    "**a** *b* _c_ __d e__ ~~f~~ ***g***": "strong a; em b; em c; strong d e; s f; em g; strong g",
    "**Yes**/**No**, (*so.*) **.env** **src/**": "strong Yes; strong No; em so.; strong .env; strong src/",
    "**A**pple walk**ed** **2*3*4** **x**2 + 1**": "strong A; strong ed; strong 2*3*4; strong x**2 + 1",
    "这是**“重点”**。用**Python**写*斜体*字": "strong “重点”; strong Python; em 斜体",
    "**Step 1**Install, 使用**Redis**Cluster": "strong Step 1; strong Redis",
    "1. a\n1. b\n   1. c\n1. d": "1. a; 2. b\n\n\nc; 1. c; 3. d",
    "**注意：**共**3**个": "strong 注意：; strong 3",
    "\\[2x\\]\nor $$ 2x - 3 $$": "tex 2x; tex  2x - 3 ",
    "これは**「重要」**です。**굵게**는": "strong 「重要」; strong 굵게",
    "[a](https://a.invalid) [b][1] m[0][1]\n\n[1]: https://b.invalid": "a a; a b; a https://b.invalid",
    r"$a_i + b_j$ \(x*y*z\) $n$th $ x^2 $ 当$x>0$时": "tex a_i + b_j; tex x*y*z; tex n; tex  x^2 ; tex x>0",
    "So $$\na\n$$\nand\n$$\nb\n- c\n$$": "tex \na\n; tex \nb\n- c\n",
    "`$a$` costs $5, `$b`": "code $a$; code $b",
    "1. a\n1. b\n7. c\n\n03) d": "1. a; 1. b; 7. c; 03) d",
    "- 2\n- 3\n\n> 1. a\n\nTitle\n===": "li 2; li 3; blockquote a; 1. a; h1 Title",
    "|a|\n|-|\n|1|2|\n|`x|y`|\n|<br>|": "th a; td 1; td 2; td x|y; code x|y; td <br>",
}

READ_AS = {
    r"\*a\* 2\*3 \_\_init\_\_ \$5 \[1\] \`b\` &lt;c&gt;": "*a* 2*3 __init__ $5 [1] `b` <c>",
    "\\# a\n1\\. b\n\\- c": "# a\n1. b\n- c",
    "12\n+ 30\n----\n42": "12\n+ 30\n42",
    "```py title=a.py\nb\n```": "py title=a.py\nCopy\nb",
}

# What may be markup. Any other text must reach the screen as it is.
MARKUP = re.compile(
    r"""
      (?<![A-Za-z0-9*]) \*+ [^\s*] .*? (?<=\S) \*    # emphasis: a mark before a word, and one after a word
    | [A-Za-z] \*\* [^\s*] .*? \*\* | [A-Za-z0-9] \*{2,3} [^ -~] .*? \*
    | (?<![^\W_]) _ \S .*? (?<=\S) _ (?![^\W_])
    | ~~ .* ~~ | ` .* `
    | \$ .+ \$ (?!\d) | \\\( .* \\\) | \\\[ .* \\\]  # formulas
    | \\ [*_`$|~<>] | ^[ ]*\d* \\ [-+#.)]            # escapes
    | \n\s*\n ([ ]{4}|[ ]*\t)                       # indented code
    | &\#?\w+;
    | \] \( \s* <? https?: | < \S+ [:@] \S+ >        # links
    | ^[ ]* ( ([-+*]|\d+[.)]|\#+) (\s|$) | > | ~~~ | ``` )  # lists, headings, quotes and fences
    | ^[ ]* [-=*_|:] [-=*_|:\t ]+ $                  # rules, and the lines under a title or a table's header
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
PIECES = [
    *string.punctuation * 2,
    *"*_\\$" * 4,
    *"abxyC0123456789éßπж中文あ한שע٣😀，。“”—€\u0301\u200d\u00a0\t",
    *" " * 20,
    *(
        "\n",
        "\n",
        "\n\n",
        "**",
        "__",
        "word",
        "C:\\",
        ".py",
        "https://a.invalid/",
        "%20",
        "<b>",
        "amp",
        "]: ",
    ),
]


def lines(text):
    return [line.strip() for line in text.split("\n") if line.strip()]


async def test_arithmetic_names_and_paths_stay_and_markup_is_drawn(tab):
    drawn = await tab.page.evaluate(DRAW, UNCHANGED)
    assert [each["text"] for each in drawn] == UNCHANGED
    drawn = await tab.page.evaluate(DRAW, [*MARKED_UP])
    assert [each["tags"] for each in drawn] == [*MARKED_UP.values()]
    drawn = await tab.page.evaluate(DRAW, [*READ_AS])
    assert [lines(each["text"]) for each in drawn] == [lines(text) for text in READ_AS.values()]


async def test_text_without_markup_reaches_the_screen_unchanged(tab):
    chance = random.Random(1)
    made = [
        "".join(chance.choices(PIECES, k=chance.randint(1, 30))).strip() for _ in range(sized(4000, 60_000))
    ]
    texts = [text for text in made if not MARKUP.search(text)]
    assert len(texts) > len(made) / 2
    drawn = await tab.page.evaluate(DRAW, texts)
    pairs = [(lines(text), lines(each["text"])) for text, each in zip(texts, drawn, strict=True)]
    assert [(written, shown) for written, shown in pairs if written != shown] == []


async def test_floods_of_marks_lose_nothing(tab):
    floods = [unit * (50_000 // len(unit)) + "end" for unit in ("$", "$1 ", "*", "*a ", "\\(", "\\[\n", "[")]
    *drawn, deep = await tab.page.evaluate(DRAW, [*floods, "> " * 200 + "end"])
    assert [each["text"] == flood for each, flood in zip(drawn, floods, strict=True)] == [True] * len(floods)
    assert deep["text"].endswith("> end")
