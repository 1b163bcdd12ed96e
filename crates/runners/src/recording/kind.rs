//! Which test runner a command starts.

/// These take a runner's name for that of a task, or start it where flakelab's reporter is not.
const OPAQUE: [&str; 12] =
    ["make", "tox", "nox", "just", "task", "sh", "bash", "docker", "docker-compose", "podman", "kubectl", "ssh"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pytest,
    Go,
    Vitest,
    Playwright,
}

impl Kind {
    /// The first word that names a runner decides. Later ones are its arguments.
    pub fn of(command: &[String]) -> Option<Self> {
        for (place, word) in command.iter().enumerate() {
            let next = command.get(place + 1).map_or("", String::as_str);
            match word.rsplit('/').next().unwrap_or(word) {
                "pytest" | "py.test" | "pytest-3" => return Some(Self::Pytest),
                "go" if next == "test" || next.starts_with("-C") => return Some(Self::Go),
                "vitest" | "vitest.mjs" => return Some(Self::Vitest),
                "playwright" if next == "test" => return Some(Self::Playwright),
                name if OPAQUE.contains(&name) || name == "npm" && next != "exec" => return None,
                _ => {}
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runner_s_name_counts_only_where_it_is_started() {
        for (command, kind) in [
            ("uv run .venv/bin/python -m pytest tests/docker", Some(Kind::Pytest)),
            ("go test ./internal/pytest", Some(Kind::Go)),
            ("npm exec vitest run", Some(Kind::Vitest)),
            ("npm run vitest", None),
            ("uv run tox -e pytest", None),
            ("/usr/bin/make pytest", None),
            ("docker compose run app pytest", None),
        ] {
            assert_eq!(Kind::of(&command.split(' ').map(String::from).collect::<Vec<_>>()), kind, "{command}");
        }
    }
}
