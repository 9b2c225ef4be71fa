//! The chains of calls that a store has set aside, because one of its tasks has blocked or is running in their place.

/// What a store's cells say of its innermost call. All its frames are found from there.
#[derive(Clone, Copy, Default)]
pub(crate) struct Chain {
    pub fiber: usize,
    pub entry: usize,
    pub exit: usize,
}

/// A place that is free holds an empty chain.
#[derive(Default)]
pub(crate) struct Chains {
    places: Vec<Chain>,
    free: Vec<usize>,
}

impl Chains {
    pub fn add(&mut self, chain: Chain) -> usize {
        let place = self.free.pop().unwrap_or_else(|| {
            self.places.push(Chain::default());
            self.places.len() - 1
        });
        self.places[place] = chain;
        place
    }

    pub fn get_mut(&mut self, place: usize) -> &mut Chain {
        &mut self.places[place]
    }

    pub fn remove(&mut self, place: usize) {
        self.places[place] = Chain::default();
        self.free.push(place);
    }

    pub fn iter(&self) -> impl Iterator<Item = Chain> {
        self.places.iter().copied()
    }
}
