//! Delta debugging: from a list that has some effect, to a part of it in which every item is needed.

use futures::FutureExt;

/// Shrinks `items`, which are known to have the effect, keeping their order.
///
/// `has_effect` judges about `ways` candidates at once, so that they can run side by side. It may miss the effect now
/// and then: every candidate that seems to lack it gets `tries` chances before that is believed.
pub async fn shrink<T: Clone>(
    items: &[T],
    ways: usize,
    tries: u32,
    has_effect: impl AsyncFnMut(Vec<Vec<T>>) -> Vec<bool>,
) -> Vec<T> {
    let mut search = Search { items, ways, tries, has_effect };
    let mut needed = search.narrow((0..items.len()).collect(), &[]).await;
    // Splitting assumes that adding items never takes the effect away. A test that cleans up breaks that.
    while needed.len() > 1 {
        let less_one = (0..needed.len()).map(|skip| [&needed[..skip], &needed[skip + 1..]].concat()).collect();
        match search.first_with_effect(less_one, &[]).await {
            Some(smaller) => needed = smaller,
            None => break,
        }
    }
    search.pick(&needed, &[])
}

/// The same for a judge that answers at once, one candidate at a time, and may fail.
pub fn try_shrink<T: Clone, E>(items: &[T], mut has_effect: impl FnMut(&[T]) -> Result<bool, E>) -> Result<Vec<T>, E> {
    let mut error = None;
    let mut judge = |list: &Vec<T>| error.is_some() || has_effect(list).map_err(|it| error = Some(it)).unwrap_or(true);
    let needed = shrink(items, 2, 1, async |lists| lists.iter().map(&mut judge).collect()).now_or_never();
    error.map_or(Ok(needed.unwrap_or_default()), Err)
}

struct Search<'a, T, F> {
    items: &'a [T],
    ways: usize,
    tries: u32,
    has_effect: F,
}

impl<T: Clone, F: AsyncFnMut(Vec<Vec<T>>) -> Vec<bool>> Search<'_, T, F> {
    /// The part of `suspects` that is needed when `kept` is present too.
    async fn narrow(&mut self, mut suspects: Vec<usize>, kept: &[usize]) -> Vec<usize> {
        let mut ways = self.ways.max(2);
        while suspects.len() > 1 {
            let parts = suspects.rchunks(suspects.len().div_ceil(ways)).map(<[_]>::to_vec).collect();
            match self.first_with_effect(parts, kept).await {
                Some(part) => suspects = part,
                // It takes items of several parts.
                None if ways > 2 && suspects.len() > 2 => ways = 2,
                None => {
                    let (early, late) = suspects.split_at(suspects.len() / 2);
                    let early = Box::pin(self.narrow(early.to_vec(), &[kept, late].concat())).await;
                    let late = Box::pin(self.narrow(late.to_vec(), &[kept, &early].concat())).await;
                    return [early, late].concat();
                }
            }
        }
        suspects
    }

    async fn first_with_effect(&mut self, candidates: Vec<Vec<usize>>, kept: &[usize]) -> Option<Vec<usize>> {
        for _ in 0..self.tries {
            let lists = candidates.iter().map(|candidate| self.pick(candidate, kept)).collect();
            if let Some(hit) = (self.has_effect)(lists).await.iter().position(|&effect| effect) {
                return Some(candidates[hit].clone());
            }
        }
        None
    }

    fn pick(&self, some: &[usize], more: &[usize]) -> Vec<T> {
        let mut places = [some, more].concat();
        places.sort_unstable();
        places.iter().map(|&place| self.items[place].clone()).collect()
    }
}
