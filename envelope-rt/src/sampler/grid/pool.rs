//! Accepted points that wait to be handed out.

use crate::backend::random::Stream;
use rand::seq::SliceRandom;

/// A pass yields its points in the order of their cells, so each pass is shuffled.
#[derive(Default)]
pub struct Pool {
    /// The points' coordinates, one point after another.
    pub points: Vec<f64>,
    order: Vec<usize>,
    taken: usize,
}

impl Pool {
    pub fn len(&self) -> usize {
        self.order.len() - self.taken
    }

    /// Admits the points that were added since the last call.
    pub fn shuffle_new(&mut self, width: usize, mut stream: Stream) {
        let known = self.order.len();
        self.order.extend(known..self.points.len() / width);
        self.order[known..].shuffle(&mut stream);
    }

    /// Hands `use_them` all the points, and the positions of the next `count`.
    pub fn take<T>(
        &mut self,
        count: usize,
        width: usize,
        use_them: impl FnOnce(&[f64], &[usize]) -> T,
    ) -> T {
        let result = use_them(&self.points, &self.order[self.taken..][..count]);
        self.taken += count;
        if self.taken > self.len() {
            let left = self.order[self.taken..].iter();
            let points =
                left.flat_map(|index| &self.points[index * width..][..width]).copied().collect();
            *self = Pool { points, order: (0..self.len()).collect(), taken: 0 };
        }
        result
    }
}
