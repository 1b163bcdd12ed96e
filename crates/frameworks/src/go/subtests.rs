//! Finds the subtests that can be known without running their test: a testify suite's methods, and a row of
//! `t.Run("name", ...)` statements.

use std::collections::HashMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use flakelab_engine::checks::{called, children, descendants, lines, text};
use tree_sitter::{Node, Parser, Tree};

use super::toolchain::Package;

#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub file: PathBuf,
    pub lines: RangeInclusive<u32>,
    /// Empty unless these are all that it has.
    pub subtests: Vec<Definition>,
}

struct File {
    path: PathBuf,
    source: String,
    tree: Tree,
}

impl File {
    fn define(&self, name: &str, node: Node) -> Definition {
        Definition { name: name.into(), file: self.path.clone(), lines: lines(node), subtests: Vec::new() }
    }

    fn top_level(&self, kind: &str) -> impl Iterator<Item = (&str, Node<'_>)> {
        let nodes = children(self.tree.root_node()).into_iter().filter(move |node| node.kind() == kind);
        nodes.filter_map(|node| Some((text(node.child_by_field_name("name")?, &self.source), node)))
    }
}

/// The functions of the package's test files, by name.
pub fn definitions(package: &Package) -> HashMap<String, Definition> {
    let parse = |name: &String| {
        let (path, mut parser) = (package.dir.join(name), Parser::new());
        parser.set_language(&tree_sitter_go::LANGUAGE.into()).ok()?;
        let source = fs::read_to_string(&path).ok()?;
        Some(File { tree: parser.parse(&source, None)?, path, source })
    };
    let files: Vec<_> = package.test_go_files.iter().chain(&package.x_test_go_files).filter_map(parse).collect();
    let define = |file: &File, name: &str, node: Node| {
        let subtests = suite_methods(&files, file, node).or_else(|| named_runs(file, node)).unwrap_or_default();
        (name.to_owned(), Definition { subtests, ..file.define(name, node) })
    };
    let of_file =
        |file| File::top_level(file, "function_declaration").map(move |(name, node)| define(file, name, node));
    files.iter().flat_map(of_file).collect()
}

fn arguments(call: Node) -> Vec<Node> {
    call.child_by_field_name("arguments").map(children).unwrap_or_default()
}

/// The function's own statements that call one of this name. None if it calls one anywhere else, or hands its `t` to
/// a helper in a statement, which may then start further subtests.
fn calls<'t>(file: &File, function: Node<'t>, name: &str) -> Option<Vec<Node<'t>>> {
    let body = function.child_by_field_name("body")?;
    let is_run = |node: &Node| called(*node, &file.source).is_some_and(|it| it.ends_with(".Run"));
    let statements =
        children(body).into_iter().flat_map(|it| if it.kind() == "statement_list" { children(it) } else { vec![it] });
    let own: Vec<_> =
        statements.filter_map(|it| it.named_child(0).filter(|_| it.kind() == "expression_statement")).collect();
    let runs: Vec<_> = own.iter().copied().filter(|&call| called(call, &file.source) == Some(name)).collect();
    let is_in_one = |node: &Node| runs.iter().any(|run| run.byte_range().contains(&node.start_byte()));
    let hands_t_on = |node: &Node| {
        let is_helper = called(*node, &file.source).is_some_and(|it| !it.contains('.'));
        let is_statement = node.parent().is_some_and(|it| it.kind() == "expression_statement");
        is_helper && is_statement && arguments(*node).iter().any(|it| text(*it, &file.source) == "t")
    };
    let has_others = descendants(body).iter().any(|node| (is_run(node) || hands_t_on(node)) && !is_in_one(node));
    (!has_others).then_some(runs)
}

fn named_runs(file: &File, function: Node) -> Option<Vec<Definition>> {
    let is_plain = |c: char| c.is_ascii_graphic() && !r"/\#".contains(c) || c == ' ';
    let define = |call: Node| {
        let name = arguments(call)
            .first()
            .filter(|it| it.kind() == "interpreted_string_literal")
            .map(|it| text(*it, &file.source))?;
        let name = name.trim_matches('"');
        (!name.is_empty() && name.chars().all(is_plain)).then(|| file.define(&name.replace(' ', "_"), call))
    };
    let subtests: Vec<_> = calls(file, function, "t.Run")?.into_iter().map(define).collect::<Option<_>>()?;
    // Go numbers those of one name.
    let is_distinct = |(nth, one): (usize, &Definition)| subtests[..nth].iter().all(|other| other.name != one.name);
    (subtests.len() > 1 && subtests.iter().enumerate().all(is_distinct)).then_some(subtests)
}

/// Of `suite.Run(t, new(T))` or `suite.Run(t, &T{})`.
fn suite_methods(files: &[File], file: &File, function: Node) -> Option<Vec<Definition>> {
    let [run] = calls(file, function, "suite.Run")?[..] else { return None };
    let value = text(*arguments(run).get(1)?, &file.source);
    let name = value.strip_prefix("new(").or(value.strip_prefix('&'))?.split([')', '{']).next()?;
    // It may inherit tests from a type that it embeds.
    let declares = |file: &File| {
        let specs = descendants(file.tree.root_node()).into_iter().filter(|node| node.kind() == "type_spec");
        let own =
            specs.filter(|spec| spec.child_by_field_name("name").is_some_and(|it| text(it, &file.source) == name));
        let mut embedded = own
            .flat_map(descendants)
            .filter(|it| it.kind() == "field_declaration" && it.child_by_field_name("name").is_none())
            .peekable();
        embedded.peek().is_some() && embedded.all(|it| text(it, &file.source) == "suite.Suite")
    };
    let methods_in = |file: &'_ File| {
        let receiver = |node: Node| node.child_by_field_name("receiver").map(|it| text(it, &file.source).to_owned());
        let is_own = |node: Node| {
            receiver(node).is_some_and(|it| it.trim_end_matches(')').rsplit(['*', ' ', '(']).next() == Some(name))
        };
        let methods =
            file.top_level("method_declaration").filter(|&(method, node)| method.starts_with("Test") && is_own(node));
        methods.map(|(method, node)| file.define(method, node)).collect::<Vec<_>>()
    };
    let mut methods: Vec<_> = files.iter().flat_map(methods_in).collect();
    methods.sort_by(|one, other| one.name.cmp(&other.name));
    (files.iter().any(declares) && !methods.is_empty()).then_some(methods)
}
