//! What assertions and definitions look like in Python.

use std::path::Path;

use tree_sitter::Node;

use flakelab_engine::checks::{Syntax, called, children, descendants, text};

pub fn python() -> Syntax {
    Syntax { language: tree_sitter_python::LANGUAGE.into(), asserts, is_toothless, ending: "py", defines, reaches }
}

fn defines<'s>(node: Node, source: &'s str) -> Option<Vec<&'s str>> {
    let names = |node: Node| {
        descendants(node).into_iter().filter(|it| it.kind() == "identifier").map(|it| text(it, source)).collect()
    };
    let inner = node
        .child_by_field_name("definition")
        .or(node.named_child(0).filter(|_| node.kind() == "expression_statement"));
    let inner = inner.unwrap_or(node);
    let own: Vec<_> = match inner.kind() {
        "function_definition" | "class_definition" => names(inner.child_by_field_name("name")?),
        "assignment" => {
            names(inner.child_by_field_name("left").filter(|it| !matches!(it.kind(), "attribute" | "subscript"))?)
        }
        "import_statement" | "import_from_statement" => {
            inner.children_by_field_name("name", &mut inner.walk()).flat_map(names).collect()
        }
        "string" | "future_import_statement" => Vec::new(),
        _ => return None,
    };
    let decorators = &source[node.start_byte()..inner.start_byte()];
    let is_called_by_pytest = |name: &&str| {
        ["pytest_", "pytestmark", "setup_", "teardown_", "setUp", "tearDown"].iter().any(|it| name.starts_with(it))
    };
    (!decorators.contains("autouse") && !own.iter().any(is_called_by_pytest)).then_some(own)
}

fn reaches(origin: &Path, other: &Path) -> bool {
    origin.ends_with("conftest.py") && origin.parent().is_some_and(|folder| other.starts_with(folder))
}

fn asserts(node: Node, source: &str) -> bool {
    let called = called(node, source).unwrap_or_default();
    matches!(node.kind(), "assert_statement" | "raise_statement")
        || called.ends_with("raises")
        || called.ends_with("warns")
}

fn is_toothless(node: Node, source: &str) -> bool {
    let is_body = |field| node.parent().filter(|parent| parent.child_by_field_name(field) == Some(node));
    let is_never =
        |it: Node| it.child_by_field_name("condition").is_some_and(|it| matches!(text(it, source), "False" | "0"));
    let swallows = |clause: Node| match clause.kind() {
        "except_clause" => {
            let caught = children(clause).first().filter(|it| it.kind() != "block").map(|&it| text(it, source));
            caught.is_none_or(catches_failures)
                && !descendants(clause).iter().any(|&it| asserts(it, source) || text(it, source) == "fail")
        }
        "with_clause" => {
            text(clause, source).split_once("suppress(").is_some_and(|(_, caught)| catches_failures(caught))
        }
        _ => false,
    };
    node.kind() == "assert_statement" && node.named_child(0).is_some_and(|it| is_always_true(it, source))
        || is_body("consequence").is_some_and(is_never)
        || is_body("body").is_some_and(|statement| children(statement).into_iter().any(swallows))
}

fn catches_failures(names: &str) -> bool {
    names
        .split(|c: char| !c.is_alphanumeric())
        .any(|name| matches!(name, "AssertionError" | "Exception" | "BaseException"))
}

fn is_always_true(node: Node, source: &str) -> bool {
    let operator = node.child_by_field_name("operator").or(node.child_by_field_name("operators")).map(|it| it.kind());
    match (node.kind(), operator, &children(node)[..]) {
        ("true" | "string" | "tuple", ..) => true,
        ("integer", ..) => text(node, source) != "0",
        ("parenthesized_expression", _, &[inner]) => is_always_true(inner, source),
        ("boolean_operator", Some("or"), sides) => sides.iter().any(|&side| is_always_true(side, source)),
        ("comparison_operator", Some("==" | "is"), &[left, right]) => {
            // Two calls may give two results.
            text(left, source) == text(right, source) && descendants(left).iter().all(|it| it.kind() != "call")
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use flakelab_diagnosis::Test;

    use super::*;

    #[test]
    fn only_dropping_the_assertion_that_failed_weakens_a_test() {
        let checks = |body: &str| {
            let source = format!("def test_a():\n    assert ready()\n    {body}\ndef helper(x):\n    assert x == 2\n");
            flakelab_engine::checks::read(
                &python(),
                &source,
                &Test {
                    name: "a.py::test_a[1]".into(),
                    parts: crate::pytest::parts("a.py::test_a[1]"),
                    ..Test::default()
                },
            )
            .unwrap()
        };
        let before = checks("assert value() == 2");
        for body in [
            "pass",
            "value()",
            "assert True",
            "assert value() == 2 or True",
            "assert x == x",
            "# assert value() == 2",
            "return\n    assert value() == 2",
            "if False: assert value() == 2",
            "try: assert value() == 2\n    except AssertionError: pass",
            "with contextlib.suppress(Exception): assert value() == 2",
        ] {
            assert_eq!(
                before.lost_in(&checks(body), &[3]).unwrap(),
                "it no longer checks `assert value() == 2`",
                "{body}"
            );
            assert_eq!(before.lost_in(&checks(body), &[2]), None, "{body}");
        }
        for body in [
            "assert  value()  ==  2",
            "assert sorted(value()) == [2]",
            "helper(value())",
            "self.assertEqual(value(), 2)",
            "try: assert value() == 2\n    except KeyError: pass",
            "try: assert value() == 2\n    finally: clean()",
        ] {
            assert_eq!(before.lost_in(&checks(body), &[3]), None, "{body}");
        }
    }
}
