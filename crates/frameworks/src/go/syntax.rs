//! What assertions and definitions look like in Go.

use std::path::Path;

use tree_sitter::Node;

use flakelab_engine::checks::{Syntax, called, children, descendants, text};

pub fn go() -> Syntax {
    Syntax { language: tree_sitter_go::LANGUAGE.into(), asserts, is_toothless, ending: "go", defines, reaches }
}

/// A method is used through its type.
fn defines<'s>(node: Node, source: &'s str) -> Option<Vec<&'s str>> {
    let named = |node: Node| {
        node.children_by_field_name("name", &mut node.walk()).map(|it| text(it, source)).collect::<Vec<_>>()
    };
    let names = match node.kind() {
        "function_declaration" => named(node),
        "method_declaration" => {
            let receiver = descendants(node.child_by_field_name("receiver")?).into_iter();
            receiver.filter(|it| it.kind() == "type_identifier").map(|it| text(it, source)).collect()
        }
        "import_declaration" | "package_clause" => Vec::new(),
        _ => descendants(node).into_iter().filter(|it| it.kind().ends_with("_spec")).flat_map(named).collect(),
    };
    let names: Vec<_> = names.into_iter().filter(|&name| name != "_").collect();
    (!names.iter().any(|name| matches!(*name, "init" | "TestMain"))).then_some(names)
}

fn reaches(origin: &Path, other: &Path) -> bool {
    origin.parent() == other.parent()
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
