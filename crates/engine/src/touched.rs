//! Which tests a change touches: those whose lines it changes, and those that name something which it changes, or
//! something that names that, and so on. Names are not resolved, so it errs towards too many.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use flakelab_diagnosis::{Suite, Test, TestId};
use tree_sitter::{Node, Parser};

use crate::checks::{Syntax, children, descendants, lines, text};

type Lines = RangeInclusive<u32>;

const WHOLE_FILE: Lines = 1..=u32::MAX;

/// Paths are absolute.
pub struct Change<'a> {
    /// All that are in the suite's language.
    pub sources: &'a [PathBuf],
    pub changed: &'a [(PathBuf, Vec<Lines>)],
    /// That the suite's paths start from.
    pub directory: &'a Path,
}

pub fn tests(syntax: &Syntax, suite: &Suite, change: &Change) -> Vec<TestId> {
    let mut by_file = HashMap::<_, Vec<_>>::new();
    suite.ids().for_each(|test| by_file.entry(suite.tests[test].file()).or_default().push(test));
    let whole_path =
        |(file, tests): (Option<&String>, _)| Some((change.directory.join(file?).canonicalize().ok()?, tests));
    let by_file: HashMap<PathBuf, Vec<TestId>> = by_file.into_iter().filter_map(whole_path).collect();

    let sources: Vec<_> = change.sources.iter().map(|path| Source::read(path)).collect();
    let mut search = Search::new(syntax, &sources);
    for (path, changed) in change.changed {
        let tests = by_file.get(path).into_iter().flatten().filter_map(|&test| lines_of(&suite.tests[test]));
        search.start(path, changed, &tests.collect::<Vec<_>>());
    }
    search.spread();

    let mut touched = Vec::new();
    for (tests, found) in by_file.iter().filter_map(|(path, tests)| Some((tests, search.found.get(&**path)?))) {
        touched.extend(tests.iter().filter(|&&test| found.holds(&suite.tests[test])));
    }
    touched.sort_unstable();
    touched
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

/// What is touched in one file.
#[derive(Default)]
struct Found<'a> {
    is_whole: bool,
    lines: Vec<Lines>,
    names: Vec<&'a str>,
}

struct Search<'a> {
    syntax: &'a Syntax,
    sources: &'a [Source<'a>],
    files_by_word: HashMap<&'a str, BTreeSet<usize>>,
    /// Each a file and a statement in it.
    touched: HashSet<(usize, usize)>,
    /// Those whose users have not been looked for.
    open: Vec<(usize, usize)>,
    found: HashMap<&'a Path, Found<'a>>,
}

impl<'a> Search<'a> {
    fn new(syntax: &'a Syntax, sources: &'a [Source<'a>]) -> Self {
        let mut files_by_word = HashMap::<_, BTreeSet<_>>::new();
        for (file, source) in sources.iter().enumerate() {
            words(&source.text).for_each(|word| _ = files_by_word.entry(word).or_default().insert(file));
        }
        Self { syntax, sources, files_by_word, touched: HashSet::new(), open: Vec::new(), found: HashMap::new() }
    }

    /// `tests` are the lines of those in the file.
    fn start(&mut self, path: &'a Path, changed: &[Lines], tests: &[Lines]) {
        let sources = self.sources;
        let Some(file) = sources.iter().position(|source| source.path == path) else {
            // It is data, or a file of doctests.
            self.found.entry(path).or_default().is_whole = true;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            for (file, source) in sources.iter().enumerate().filter(|(_, source)| source.text.contains(&*name)) {
                self.touch_lines(file, &source.lines_where(|_, line| line.contains(&*name)));
            }
            return;
        };
        let changed =
            sources[file].lines_where(|at, line| !line.trim().is_empty() && changed.iter().any(|it| it.contains(&at)));
        // A test touches no other, even in its own class.
        let (in_tests, others): (Vec<_>, Vec<_>) =
            changed.into_iter().partition(|at| tests.iter().any(|it| overlaps(it, at)));
        self.found.entry(path).or_default().lines.extend(in_tests);
        self.touch_lines(file, &others);
    }

    fn touch_lines(&mut self, file: usize, lines: &[Lines]) {
        self.touch(file, |statement| lines.iter().any(|lines| overlaps(lines, &statement.lines)));
    }

    fn touch(&mut self, file: usize, is_touched: impl Fn(&Statement) -> bool) {
        let statements = self.sources[file].statements(self.syntax).iter().enumerate();
        let new = statements.filter(|&(nth, it)| is_touched(it) && self.touched.insert((file, nth)));
        self.open.extend(new.map(|(nth, _)| (file, nth)));
    }

    fn spread(&mut self) {
        let (sources, syntax) = (self.sources, self.syntax);
        while let Some((file, nth)) = self.open.pop() {
            let (origin, statement) = (sources[file].path, &sources[file].statements(syntax)[nth]);
            let is_reached = |&other: &usize| other == file || (syntax.reaches)(origin, sources[other].path);
            let Some(names) = &statement.names else {
                for other in (0..sources.len()).filter(is_reached) {
                    if !std::mem::replace(&mut self.found.entry(sources[other].path).or_default().is_whole, true) {
                        self.touch_lines(other, &[WHOLE_FILE]);
                    }
                }
                continue;
            };
            let found = self.found.entry(origin).or_default();
            found.lines.push(statement.lines.clone());
            found.names.extend(names.iter().map(String::as_str));
            // An import names the file, or the package that passes its names on.
            let modules = [origin.file_stem(), origin.parent().and_then(Path::file_name)];
            let importers = modules.map(|module| self.files_by_word.get(module?.to_str()?));
            let naming = names.iter().filter_map(|name| self.files_by_word.get(name.as_str())).flatten();
            let sees_it = |other: &&usize| is_reached(other) || importers.iter().flatten().any(|it| it.contains(other));
            for user in naming.filter(sees_it).copied().collect::<BTreeSet<_>>() {
                self.touch(user, |statement| names.iter().any(|name| statement.words.contains(name)));
            }
        }
    }
}

impl Found<'_> {
    fn holds(&self, test: &Test) -> bool {
        self.is_whole
            || match lines_of(test) {
                Some(own) => self.lines.iter().any(|lines| overlaps(&own, lines)),
                // It is inherited, so its class stands for it.
                None => words(test.short_name()).any(|word| self.names.contains(&word)),
            }
    }
}

impl<'a> Source<'a> {
    fn read(path: &'a Path) -> Self {
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into();
        Self { path, text, statements: OnceCell::new() }
    }

    fn lines_where(&self, is_wanted: impl Fn(u32, &str) -> bool) -> Vec<Lines> {
        (1..).zip(self.text.lines()).filter(|&(at, line)| is_wanted(at, line)).map(|(at, _)| at..=at).collect()
    }

    fn statements(&self, syntax: &Syntax) -> &[Statement] {
        let statement = |node: Node| {
            // An import is no use of a name, unless it gives it another.
            let is_a_use =
                !node.kind().starts_with("import") || descendants(node).iter().any(|it| it.kind() == "aliased_import");
            Statement {
                lines: lines(node),
                names: (syntax.defines)(node, &self.text).map(|names| names.into_iter().map(String::from).collect()),
                words: words(text(node, &self.text)).filter(|_| is_a_use).map(String::from).collect(),
            }
        };
        self.statements.get_or_init(|| {
            let mut parser = Parser::new();
            let tree = parser.set_language(&syntax.language).ok().and_then(|()| parser.parse(&self.text, None));
            let nodes = tree.iter().flat_map(|tree| children(tree.root_node()));
            nodes.filter(|node| node.kind() != "comment").map(statement).collect()
        })
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn lines_of(test: &Test) -> Option<Lines> {
    test.span.as_ref()?.lines.clone()
}

fn overlaps(one: &Lines, other: &Lines) -> bool {
    one.start() <= other.end() && other.start() <= one.end()
}
