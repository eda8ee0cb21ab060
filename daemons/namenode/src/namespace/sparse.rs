//! A table beside an arena, for values that most slots do without.
//!
//! Unlike a hash map it never stops to grow, and neighbouring slots share a cache line.

const PAGE: usize = if cfg!(test) { 4 } else { 1024 };

/// Every index starts out with the default value.
#[derive(Default)]
pub(super) struct Sparse<T> {
    pages: Vec<Page<T>>,
    used: usize,
}

/// It has values only while some differ from the default.
#[derive(Default)]
struct Page<T> {
    values: Option<Box<[T; PAGE]>>,
    used: usize,
}

impl<T: Copy + Default + PartialEq> Sparse<T> {
    pub fn is_empty(&self) -> bool {
        self.used == 0
    }

    pub fn get(&self, index: usize) -> T {
        let values = self.pages.get(index / PAGE).and_then(|page| page.values.as_ref());
        values.map_or_else(T::default, |values| values[index % PAGE])
    }

    /// Returns the value that was there.
    pub fn set(&mut self, index: usize, value: T) -> T {
        let old = self.get(index);
        if old == value {
            return old;
        }
        if self.pages.len() <= index / PAGE {
            self.pages.resize_with(index / PAGE + 1, Page::default);
        }
        let Page { values, used } = &mut self.pages[index / PAGE];
        values.get_or_insert_with(|| Box::new([T::default(); PAGE]))[index % PAGE] = value;
        let [came, left] = [old, value].map(|it| usize::from(it == T::default()));
        *used = *used + came - left;
        self.used = self.used + came - left;
        values.take_if(|_| *used == 0);
        old
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn it_acts_as_an_array_and_frees_its_empty_pages() {
        let mut random = SmallRng::seed_from_u64(1);
        let (mut table, mut array) = (Sparse::default(), [0_u8; 10]);
        for _ in 0..5000 {
            let (index, value) =
                (random.random_range(0..10), random.random_range(0..6_u8).saturating_sub(3));
            assert_eq!(table.set(index, value), std::mem::replace(&mut array[index], value));
            assert_eq!(std::array::from_fn(|index| table.get(index)), array);
            assert_eq!(table.is_empty(), array == [0; 10]);
            for (page, values) in table.pages.iter().zip(array.chunks(PAGE)) {
                assert_eq!(page.values.is_none(), values.iter().all(|&value| value == 0));
            }
        }
    }
}
