"""Verification results as JUnit XML, which CI servers display."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree import ElementTree

from yolotrt import files
from yolotrt.overwrite import Kind
from yolotrt.regression.verdict import Verification
from yolotrt.text import printable

JUNIT = Kind.starting_with(
    "a JUnit report of yolotrt", rb'<\?xml[^>]*>\s*<testsuites name="yolotrt verify"'
)


def write_junit(results: Sequence[Verification], path: files.PathLike) -> None:
    """One suite a golden file, with one case for its model and one for each picture.

    What was not checked is a skipped case.
    """
    root = ElementTree.Element("testsuites", name="yolotrt verify")
    for result in results:
        name = printable(result.title)
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        for check in result.checks:
            case = ElementTree.SubElement(
                suite, "testcase", classname=name, name=printable(check.name)
            )
            causes = result.causes if check.match and not check.passed else ()
            lines = [*(cause.text for cause in causes), *check.details()]
            details = "\n".join(map(printable, lines))
            if not check.passed:
                ElementTree.SubElement(case, "failure", message=printable(check.summary))
                case[0].text = details
            elif details:
                ElementTree.SubElement(case, "system-out").text = details
        for subject in result.unchecked:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=subject)
            ElementTree.SubElement(case, "skipped", message="not checked")
    for group in (root, *root):
        group.set("tests", str(len(group.findall(".//testcase"))))
        group.set("failures", str(len(group.findall(".//failure"))))
        group.set("skipped", str(len(group.findall(".//skipped"))))
        group.set("errors", "0")
    ElementTree.indent(root)
    with files.writing(path) as file:
        ElementTree.ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)
