//! Reads what a test checks from its source.

use std::collections::HashSet;
use std::path::Path;

use flakelab_diagnosis::Test;
use flakelab_diagnosis::verify::{Assertion, Checks};
use flakelab_secrets::{Kind, masked};
use tree_sitter::{Language, Node, Parser};

/// How the names of functions that assert begin, in any language.
const ASSERTING: [&str; 9] =
    ["assert", "check", "compare", "ensure", "expect", "fail", "require", "validate", "verify"];
const DEEPEST: usize = 200;

/// What differs between languages.
pub struct Syntax {
    pub language: Language,
    /// Whether this statement or call asserts something, whatever its name.
    pub asserts: fn(Node, &str) -> bool,
    /// Whether nothing in it can fail the test.
    pub is_toothless: fn(Node, &str) -> bool,
    /// How the names of its files end.
    pub ending: &'static str,
    /// The names by which a statement at the top of a file is used. None if it acts without being named.
    pub defines: for<'s> fn(Node, &'s str) -> Option<Vec<&'s str>>,
    /// Whether what the first file defines reaches the second without an import.
    pub reaches: fn(&Path, &Path) -> bool,
}

/// None if the test is not defined in `source`.
pub fn read(syntax: &Syntax, source: &str, test: &Test) -> Option<Checks> {
    let mut parser = Parser::new();
    parser.set_language(&syntax.language).ok()?;
    let tree = parser.parse(source, None)?;
    let mut functions = descendants(tree.root_node());
    // A subtest may be a function without a name.
    let starts_here = |node: &&Node| test.line() == Some(*lines(**node).start()) && node.kind().starts_with("func");
    let unnamed = functions.iter().find(starts_here).copied();
    functions.retain(|node| node.kind().starts_with("function_de") || node.kind() == "method_declaration");
    let mut reader = Reader { syntax, source, functions, visited: HashSet::new(), checks: Checks::default() };
    let name = test.function().rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()?;
    // Methods of several classes may have that name.
    let function =
        reader.named(name).find(|it| test.line().is_none_or(|line| *lines(*it).end() >= line)).or(unnamed)?;
    reader.visit(function.child_by_field_name("body")?, 0);
    Some(reader.checks)
}

pub fn text<'s>(node: Node, source: &'s str) -> &'s str {
    source.get(node.byte_range()).unwrap_or_default()
}

/// What a call calls, as it is written.
pub fn called<'s>(node: Node, source: &'s str) -> Option<&'s str> {
    node.child_by_field_name("function").map(|function| text(function, source))
}

pub fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

/// In the order of the source.
pub fn descendants(node: Node) -> Vec<Node> {
    let (mut all, mut waiting) = (Vec::new(), vec![node]);
    while let Some(next) = waiting.pop() {
        all.push(next);
        waiting.extend(children(next).into_iter().rev());
    }
    all
}

pub fn lines(node: Node) -> std::ops::RangeInclusive<u32> {
    node.start_position().row as u32 + 1..=node.end_position().row as u32 + 1
}

struct Reader<'a> {
    syntax: &'a Syntax,
    source: &'a str,
    functions: Vec<Node<'a>>,
    visited: HashSet<usize>,
    checks: Checks,
}

impl<'a> Reader<'a> {
    fn named(&self, name: &str) -> impl Iterator<Item = Node<'a>> {
        let has_the_name =
            move |it: &Node| it.child_by_field_name("name").is_some_and(|it| text(it, self.source) == name);
        self.functions.iter().copied().filter(has_the_name)
    }

    fn visit(&mut self, node: Node<'a>, depth: usize) {
        if depth > DEEPEST || !self.visited.insert(node.id()) || (self.syntax.is_toothless)(node, self.source) {
            return;
        }
        let called = called(node, self.source);
        let name = called.map(|called| called.rsplit('.').next().unwrap_or(called));
        let helper = name.and_then(|name| self.named(name).next()?.child_by_field_name("body"));
        let is_named_so = name.is_some_and(|name| ASSERTING.iter().any(|it| name.to_lowercase().starts_with(it)));
        self.checks.calls |= called.is_some();
        if let Some(helper) = helper {
            self.visit(helper, depth + 1);
        }
        if is_named_so || (self.syntax.asserts)(node, self.source) {
            let words: Vec<_> = text(node, self.source).split_whitespace().collect();
            self.checks
                .assertions
                .push(Assertion { text: masked(&words.join(" "), Kind::Message), lines: lines(node) });
        }
        for child in children(node) {
            self.visit(child, depth + 1);
            if child.kind() == "return_statement" {
                break;
            }
        }
    }
}
