//! Lets many `async` searches share one [`Lab`], on one thread.
//!
//! They go on only when an answer comes, so their choices follow from the answers and their order.

use std::cell::{RefCell, RefMut};
use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use futures::channel::oneshot::{self, Sender};

use super::{Answer, Lab, Priority, Ticket, Work};

pub struct Queue<'a> {
    lab: RefCell<&'a mut dyn Lab>,
    waiting: RefCell<HashMap<Ticket, Sender<Answer>>>,
}

impl<'a> Queue<'a> {
    pub fn new(lab: &'a mut dyn Lab) -> Self {
        Self { lab: lab.into(), waiting: RefCell::default() }
    }

    pub fn lab(&self) -> RefMut<'_, &'a mut dyn Lab> {
        self.lab.borrow_mut()
    }

    /// Once the lab has stopped, the answer may be cut short or empty.
    pub async fn ask(&self, work: Work, priority: Priority) -> Answer {
        let (sender, answer) = oneshot::channel();
        let ticket = self.lab().submit(work, priority);
        self.waiting.borrow_mut().insert(ticket, sender);
        let _withdrawal = Withdrawal { queue: self, ticket };
        answer.await.unwrap_or_default()
    }

    /// Never returns once the lab has stopped, so that nothing is concluded from a trial that was cut short.
    pub async fn go_on(&self) {
        if self.lab().stopped().is_some() {
            std::future::pending().await
        }
    }

    /// None if the lab stopped before `task` was done. `on_wait` is called whenever it has to wait for the lab.
    pub fn drive<T>(&self, task: impl Future<Output = T>, mut on_wait: impl FnMut()) -> Option<T> {
        let (mut task, is_woken) = (pin!(task), Arc::new(Flag::default()));
        let waker = Waker::from(Arc::clone(&is_woken));
        loop {
            if let Poll::Ready(result) = task.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(result);
            }
            if is_woken.0.swap(false, Relaxed) {
                continue;
            }
            on_wait();
            let next = self.lab().next_answer();
            let mut waiting = self.waiting.borrow_mut();
            match next {
                Some((ticket, answer)) => drop(waiting.remove(&ticket).map(|sender| sender.send(answer).is_ok())),
                None if waiting.is_empty() => return None,
                None => waiting.clear(),
            }
        }
    }
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Takes the work back if its future is dropped.
struct Withdrawal<'q, 'a> {
    queue: &'q Queue<'a>,
    ticket: Ticket,
}

impl Drop for Withdrawal<'_, '_> {
    fn drop(&mut self) {
        if self.queue.waiting.borrow_mut().remove(&self.ticket).is_some() {
            self.queue.lab().withdraw(self.ticket);
        }
    }
}
