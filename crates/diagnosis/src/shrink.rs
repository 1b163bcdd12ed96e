//! Delta debugging: from a list that has some effect, to a part of it in which every item is needed.

/// Shrinks `items`, which are known to have the effect, keeping their order.
///
/// `has_effect` judges several candidates at once, so that they can run side by side. It may miss the effect now
/// and then: every candidate that seems to lack it gets `tries` chances before that is believed.
pub fn shrink<T: Clone, E>(
    items: &[T],
    tries: u32,
    has_effect: impl FnMut(Vec<Vec<T>>) -> Result<Vec<bool>, E>,
) -> Result<Vec<T>, E> {
    let mut search = Search { items, tries, has_effect };
    let mut needed = search.narrow((0..items.len()).collect(), &[])?;
    // Halving assumes that adding items never takes the effect away. A test that cleans up breaks that.
    while needed.len() > 1 {
        let less_one = (0..needed.len()).map(|skip| [&needed[..skip], &needed[skip + 1..]].concat()).collect();
        match search.first_with_effect(less_one, &[])? {
            Some(smaller) => needed = smaller,
            None => break,
        }
    }
    Ok(search.pick(&needed, &[]))
}

struct Search<'a, T, F> {
    items: &'a [T],
    tries: u32,
    has_effect: F,
}

impl<T: Clone, E, F: FnMut(Vec<Vec<T>>) -> Result<Vec<bool>, E>> Search<'_, T, F> {
    /// The part of `suspects` that is needed when `kept` is present too.
    fn narrow(&mut self, suspects: Vec<usize>, kept: &[usize]) -> Result<Vec<usize>, E> {
        if suspects.len() <= 1 {
            return Ok(suspects);
        }
        let (early, late) = suspects.split_at(suspects.len() / 2);
        if let Some(half) = self.first_with_effect(vec![late.to_vec(), early.to_vec()], kept)? {
            return self.narrow(half, kept);
        }
        let early = self.narrow(early.to_vec(), &[kept, late].concat())?;
        let late = self.narrow(late.to_vec(), &[kept, &early].concat())?;
        Ok([early, late].concat())
    }

    fn first_with_effect(&mut self, candidates: Vec<Vec<usize>>, kept: &[usize]) -> Result<Option<Vec<usize>>, E> {
        for _ in 0..self.tries {
            let lists = candidates.iter().map(|candidate| self.pick(candidate, kept)).collect();
            if let Some(hit) = (self.has_effect)(lists)?.iter().position(|&effect| effect) {
                return Ok(Some(candidates[hit].clone()));
            }
        }
        Ok(None)
    }

    fn pick(&self, some: &[usize], more: &[usize]) -> Vec<T> {
        let mut places = [some, more].concat();
        places.sort_unstable();
        places.iter().map(|&place| self.items[place].clone()).collect()
    }
}
