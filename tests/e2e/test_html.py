"""--html, as Chromium lays it out."""

import html
import json
import re

import pytest
from harness import execute, faultline, rom

PROBE = """<script>
const all = query => [...document.querySelectorAll(query)];
const box = name => all("#instructions a").find(a => a.textContent == name);
const share = name => box(name)?.getBoundingClientRect().width /
    box("all").getBoundingClientRect().width;
const seen = {
    text: document.body.innerText,
    sections: all("section").map(section => section.id),
    foreign: all("img, b, i, link, iframe, [src], [href]").length,
    overflows: document.documentElement.scrollWidth > innerWidth,
    limit: all("path.limit")[0]?.getBBox().y,
    peak: all("path.depth")[0].getBBox().y,
    before: [share("compile"), share("printf")],
};
box("compile")?.focus();
seen.zoomed = [share("compile"), share("printf")];
document.body.innerHTML = "<output></output>";
document.querySelector("output").textContent = JSON.stringify(seen);
</script>"""


def look_at(page):
    """What a browser shows. The page allows no script, so a copy without that rule is probed."""
    source, rules = re.subn('<meta http-equiv="Content-Security-Policy".*', "", page.read_text())
    assert rules == 1
    assert "<script" not in source
    probed = page.with_name("probed.html")
    probed.write_text(source + PROBE)
    result = execute(
        *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--window-size=1100,900"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *(f"--user-data-dir={page.with_name('browser')}", "--dump-dom", probed.as_uri()),
        timeout=120,
    )
    return json.loads(html.unescape(re.search("<output>(.*)</output>", result.stdout)[1]))


def test_the_page_shows_an_overflow_to_scale(tmp_path):
    page = tmp_path / "page.html"
    program = rom("3ds", "stack_overflow")
    assert faultline("stack", "--html", page, program).status == 123
    seen = look_at(page)
    stack_sections = ["findings", "depth", "bytes", "needs"]
    assert seen["sections"] == [*stack_sections, "heap", "holders", "instructions", "functions"]
    assert "memset(branch->first_bytes" in seen["text"]
    assert "u32 __stacksize__ = " in seen["text"]
    assert seen["peak"] < seen["limit"]
    assert not seen["overflows"]

    report = faultline("profile", program, "(a(b))", report=True).report
    assert faultline("--html", page, program, "(a(b))").stderr == ""
    seen = look_at(page)
    totals = {row["function"]: row["with_callees"] for row in report["profile"]}
    shares = [totals[name] / report["instructions"] for name in ("compile", "printf")]
    assert seen["before"] == pytest.approx(shares, abs=0.002)
    assert seen["zoomed"] == pytest.approx([1, 0], abs=0.002)
    assert seen["limit"] < seen["peak"]


def test_guest_text_stays_text(compile_snippet, tmp_path):
    program = compile_snippet(
        "armhf",
        r"""
        void crash(void) __asm__("\"'><img src=x>&lt;\"");
        __attribute__((noipa)) void crash(void) { *(volatile int *)0 = 1; /* </pre><b> */ }
        int main(void) { for (volatile int i = 0; i < 9; i++) crash(); }""",
        name="<i>.c",
    )
    page = tmp_path / "page.html"
    assert faultline("--html", page, program).status == 139
    seen = look_at(page)
    assert seen["foreign"] == 0
    for text in ("<i>", "'><img src=x>&lt;", "/* </pre><b> */"):
        assert text in seen["text"]


def test_the_chart_has_every_peak_however_brief(port, tmp_path):
    page = tmp_path / "page.html"
    faultline("--html", page, rom(port, "deep_stacks"), "thread", 500).assert_clean()
    curves = re.findall('class="depth" d="(.*?)"', page.read_text())
    rules = re.findall(r'class="grid" d="M\d+ ([\d.]+)', page.read_text())
    assert len(curves) == 2
    heights = [float(height) for height in re.findall(r"V([\d.]+)", curves[0])]
    assert min(heights) == float(rules[2])  # main's size is far above, so its peak sets the scale
    assert heights[-2] > min(heights)


def test_countless_call_stacks_give_a_small_page(compile_snippet, tmp_path):
    twins = "".join(
        f"""__attribute__((noipa)) static void {name}(int n) {{
                if (n) {{ left(n - 1); right(n - 1); }}
                sink++;
            }}"""
        for name in ("left", "right")
    )
    source = f"volatile int sink; static void left(int), right(int); {twins}"
    program = compile_snippet("arm64", source + "int main(void) { left(24); }")
    page, folded = tmp_path / "page.html", tmp_path / "folded.txt"
    result = faultline("profile", "--html", page, "--folded", folded, program, report=True)
    counts = (int(line.rpartition(" ")[2]) for line in folded.read_text().splitlines())
    assert sum(counts) == result.report["instructions"] > 2**28
    assert page.stat().st_size < 2_000_000
    assert folded.stat().st_size < 30_000_000
