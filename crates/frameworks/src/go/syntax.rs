//! What an assertion looks like in Go.

use tree_sitter::Node;

use flakelab_engine::checks::{Syntax, called, children, text};

pub fn go() -> Syntax {
    Syntax { language: tree_sitter_go::LANGUAGE.into(), asserts, is_toothless }
}

/// A call that fails the test, or that hands it to something which can, as testify's do.
fn asserts(node: Node, source: &str) -> bool {
    let Some(called) = called(node, source) else {
        return false;
    };
    let first = node.child_by_field_name("arguments").and_then(|arguments| children(arguments).first().copied());
    ["t.Error", "t.Fatal", "assert.", "require.", "panic"].iter().any(|start| called.starts_with(start))
        || first.is_some_and(|first| text(first, source) == "t")
}

fn is_toothless(node: Node, source: &str) -> bool {
    let is_never =
        |condition: &str| condition == "false" || condition.starts_with("false &&") || condition.ends_with("&& false");
    let statement = node.parent().filter(|parent| parent.child_by_field_name("consequence") == Some(node));
    statement.and_then(|it| it.child_by_field_name("condition")).is_some_and(|it| is_never(text(it, source)))
}
