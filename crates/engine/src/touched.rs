//! Which tests a change touches: those whose lines it changes, and those that name something which it changes, or
//! something that names that, and so on. Names are not resolved, so it errs towards too many.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use flakelab_diagnosis::{Suite, TestId};
use tree_sitter::{Node, Parser};

use crate::checks::{Syntax, children, descendants, lines, text};

type Lines = RangeInclusive<u32>;

/// Paths are absolute.
pub struct Change<'a> {
    pub files: &'a [PathBuf],
    pub changed: &'a [(PathBuf, Vec<Lines>)],
    /// That the suite's paths start from.
    pub directory: &'a Path,
}

struct Source<'a> {
    path: &'a Path,
    text: String,
    statements: OnceCell<Vec<Statement>>,
}

/// At the top of a file.
struct Statement {
    lines: Lines,
    /// None if it acts on all that its file reaches.
    names: Option<Vec<String>>,
    /// Every word in it. Fixtures may be named in strings.
    words: HashSet<String>,
}

pub fn tests(syntax: &Syntax, suite: &Suite, change: &Change) -> Vec<TestId> {
    let is_source = |path: &&PathBuf| path.extension().is_some_and(|ending| ending == syntax.ending);
    let read =
        |path: &'_ PathBuf| std::fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into()).unwrap_or_default();
    let sources: Vec<_> = change
        .files
        .iter()
        .filter(is_source)
        .map(|path| Source { path, text: read(path), statements: OnceCell::new() })
        .collect();
    let mut search = Search { syntax, sources: &sources, touched: HashSet::new(), open: Vec::new(), lines: Vec::new() };
    let place =
        |test: TestId| Some(change.directory.join(suite.tests[test].file()?).canonicalize().unwrap_or_default());
    let mut places: Vec<(Option<PathBuf>, Vec<TestId>)> = Vec::new();
    for tests in
        suite.ids().collect::<Vec<_>>().chunk_by(|&one, &next| suite.tests[one].file() == suite.tests[next].file())
    {
        places.push((place(tests[0]), tests.to_vec()));
    }
    let span = |test: TestId| suite.tests[test].span.as_ref().and_then(|span| span.lines.clone());
    for (path, changed) in change.changed {
        let own = places.iter().filter(|(place, _)| place.as_ref() == Some(path)).flat_map(|(_, tests)| tests);
        search.start(path, changed, &own.filter_map(|&test| span(test)).collect::<Vec<_>>());
    }
    search.spread();

    let is_touched = |path: &PathBuf, test: TestId| {
        let mut touched = search.lines.iter().filter(|(file, ..)| file == path);
        touched.any(|(_, lines, names)| match span(test) {
            Some(own) => overlaps(&own, lines),
            // It is inherited, so its class stands for it.
            None => {
                *lines.end() == u32::MAX
                    || suite.tests[test].short_name().split("::").any(|it| names.iter().any(|name| name == it))
            }
        })
    };
    let touched = places.iter().filter_map(|(place, tests)| Some((place.as_ref()?, tests)));
    touched.flat_map(|(path, tests)| tests.iter().copied().filter(|&test| is_touched(path, test))).collect()
}

struct Search<'a> {
    syntax: &'a Syntax,
    sources: &'a [Source<'a>],
    /// Each a file and a statement in it.
    touched: HashSet<(usize, usize)>,
    /// Those whose users have not been looked for.
    open: Vec<(usize, usize)>,
    /// What is touched so far, with the names that it defines.
    lines: Vec<(PathBuf, Lines, Vec<String>)>,
}

impl<'a> Search<'a> {
    /// `tests` are the lines of those in the file.
    fn start(&mut self, path: &Path, changed: &[Lines], tests: &[Lines]) {
        let sources = self.sources;
        let Some(file) = sources.iter().position(|source| source.path == path) else {
            // It is data, or a file of doctests.
            self.lines.push((path.into(), 1..=u32::MAX, Vec::new()));
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            for (file, source) in sources.iter().enumerate().filter(|(_, source)| source.text.contains(&*name)) {
                let naming: Vec<_> = (1..)
                    .zip(source.text.lines())
                    .filter(|(_, it)| it.contains(&*name))
                    .map(|(at, _)| at..=at)
                    .collect();
                self.touch_lines(file, &naming);
            }
            return;
        };
        // One method of a class touches no other, if it is a test.
        let is_code = |line: &str| !line.trim().is_empty();
        let changed_lines = (1..)
            .zip(sources[file].text.lines())
            .filter(|(at, it)| is_code(it) && changed.iter().any(|it| it.contains(at)));
        let (in_tests, others): (Vec<_>, Vec<_>) =
            changed_lines.map(|(at, _)| at..=at).partition(|at| tests.iter().any(|it| overlaps(it, at)));
        self.lines.extend(in_tests.into_iter().map(|lines| (path.into(), lines, Vec::new())));
        self.touch_lines(file, &others);
    }

    fn touch_lines(&mut self, file: usize, lines: &[Lines]) {
        let statements = self.sources[file].statements(self.syntax).iter().enumerate();
        statements
            .filter(|(_, it)| lines.iter().any(|lines| overlaps(lines, &it.lines)))
            .for_each(|(nth, _)| self.touch(file, nth));
    }

    fn touch(&mut self, file: usize, nth: usize) {
        self.open.extend(self.touched.insert((file, nth)).then_some((file, nth)));
    }

    fn spread(&mut self) {
        let (sources, syntax) = (self.sources, self.syntax);
        while let Some((file, nth)) = self.open.pop() {
            let (origin, statement) = (sources[file].path, &sources[file].statements(syntax)[nth]);
            let reaches = |source: &Source| source.path == origin || (syntax.reaches)(origin, source.path);
            self.lines.push((origin.into(), statement.lines.clone(), statement.names.clone().unwrap_or_default()));
            // An import names the file, or the package that passes its names on.
            let modules = [origin.file_stem(), origin.parent().and_then(Path::file_name)]
                .map(|it| it.unwrap_or_default().to_string_lossy());
            for (user, source) in sources.iter().enumerate() {
                match &statement.names {
                    None if reaches(source)
                        && !self.lines.contains(&(source.path.into(), 1..=u32::MAX, Vec::new())) =>
                    {
                        self.lines.push((source.path.into(), 1..=u32::MAX, Vec::new()));
                        self.touch_lines(user, &[1..=u32::MAX]);
                    }
                    Some(names)
                        if names.iter().any(|name| source.text.contains(name))
                            && (reaches(source) || modules.iter().any(|module| source.text.contains(&**module))) =>
                    {
                        let statements = source.statements(syntax).iter().enumerate();
                        let users = statements.filter(|(_, it)| names.iter().any(|name| it.words.contains(name)));
                        users.for_each(|(nth, _)| self.touch(user, nth));
                    }
                    _ => {}
                }
            }
        }
    }
}

impl Source<'_> {
    fn statements(&self, syntax: &Syntax) -> &[Statement] {
        self.statements.get_or_init(|| {
            let mut parser = Parser::new();
            let Some(tree) = parser.set_language(&syntax.language).ok().and_then(|()| parser.parse(&self.text, None))
            else {
                return Vec::new();
            };
            let statement = |node: Node| {
                let names = (syntax.defines)(node, &self.text);
                // An import is no use of a name, unless it gives it another.
                let is_used = !node.kind().starts_with("import")
                    || descendants(node).iter().any(|it| it.kind() == "aliased_import");
                let words =
                    text(node, &self.text).split(|c: char| !c.is_alphanumeric() && c != '_').filter(|_| is_used);
                Statement {
                    lines: lines(node),
                    names: names.map(|names| names.into_iter().map(String::from).collect()),
                    words: words.map(String::from).collect(),
                }
            };
            children(tree.root_node()).into_iter().filter(|node| node.kind() != "comment").map(statement).collect()
        })
    }
}

fn overlaps(one: &Lines, other: &Lines) -> bool {
    one.start() <= other.end() && other.start() <= one.end()
}
