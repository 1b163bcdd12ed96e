//! Which folders a trial touched, so that resetting a large project costs no more than resetting a small one.

pub use imp::Watcher;

#[cfg(target_os = "linux")]
mod imp {
    use std::collections::{BTreeSet, HashMap};
    use std::path::{Path, PathBuf};

    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};

    pub struct Watcher {
        inotify: Inotify,
        folders: HashMap<WatchDescriptor, PathBuf>,
    }

    impl Watcher {
        pub fn new() -> Option<Self> {
            let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
            Some(Self { inotify, folders: HashMap::new() })
        }

        /// None if the kernel has no more watches to give.
        pub fn watch(&mut self, root: &Path, folder: &Path) -> Option<()> {
            let changes = Flags::IN_CREATE | Flags::IN_DELETE | Flags::IN_MOVE | Flags::IN_MODIFY | Flags::IN_ATTRIB;
            let watch = self.inotify.add_watch(&root.join(folder), changes | Flags::IN_CLOSE_WRITE).ok()?;
            self.folders.insert(watch, folder.into());
            Some(())
        }

        /// The folders with a change since the last call. None if some changes were lost.
        pub fn touched(&mut self) -> Option<BTreeSet<PathBuf>> {
            let mut touched = Some(BTreeSet::new());
            while let Ok(events) = self.inotify.read_events() {
                for event in events {
                    if event.mask.contains(Flags::IN_Q_OVERFLOW) {
                        touched = None;
                    } else if let (Some(touched), Some(folder)) = (&mut touched, self.folders.get(&event.wd)) {
                        touched.insert(folder.clone());
                    }
                }
            }
            touched
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    /// There is none here, so every folder is checked.
    pub enum Watcher {}

    impl Watcher {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn watch(&mut self, _root: &Path, _folder: &Path) -> Option<()> {
            match *self {}
        }

        pub fn touched(&mut self) -> Option<BTreeSet<PathBuf>> {
            match *self {}
        }
    }
}
