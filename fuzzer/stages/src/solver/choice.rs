//! Learns online what is worth solving, as MEUZZ does (Chen et al., 2020): a linear model of features, which recursive
//! least squares fits to what earlier answers gained.

use wayfuzz_core::mutate::Random;
use wayfuzz_core::technique::Technique;

/// One choice in so many is random, so that the model also sees what it thinks little of.
const EXPLORES_ONE_IN: usize = 10;

/// A model of the worth of things that have `N` features.
pub struct Chooser<const N: usize> {
    weights: [f64; N],
    /// The inverse of the sum of the identity matrix and of each example's outer product.
    inverse: [[f64; N]; N],
}

impl<const N: usize> Default for Chooser<N> {
    fn default() -> Self {
        let row = |i| std::array::from_fn(|j| (i == j).into());
        Chooser { weights: [0.0; N], inverse: std::array::from_fn(row) }
    }
}

fn dot<const N: usize>(a: &[f64; N], b: &[f64; N]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl<const N: usize> Chooser<N> {
    /// Returns the index of one of the choices, of which there must be some.
    pub fn choose(&self, choices: impl IntoIterator<Item = [f64; N]>, random: &mut Random) -> usize {
        let worths = Vec::from_iter(choices.into_iter().map(|features| dot(&self.weights, &features)));
        if !Technique::LearnedChoice.is_used() || random.one_in(EXPLORES_ONE_IN) {
            return random.below(worths.len());
        }
        (0..worths.len()).max_by(|&a, &b| worths[a].total_cmp(&worths[b])).unwrap_or(0)
    }

    pub fn learn(&mut self, features: [f64; N], worth: f64) {
        let direction = self.inverse.map(|row| dot(&row, &features));
        let divisor = 1.0 + dot(&direction, &features);
        let error = worth - dot(&self.weights, &features);
        for ((weight, row), along) in self.weights.iter_mut().zip(&mut self.inverse).zip(direction) {
            *weight += error * along / divisor;
            row.iter_mut().zip(direction).for_each(|(cell, across)| *cell -= along * across / divisor);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_paid_is_chosen() {
        let (mut chooser, random) = (Chooser::<3>::default(), &mut Random::new(1));
        for _ in 0..100 {
            let [pays, is_noise] = [(); 2].map(|()| random.below(100) as f64 / 100.0);
            chooser.learn([1.0, pays, is_noise], pays - 0.3);
        }
        let choices = [[1.0, 0.1, 0.9], [1.0, 0.6, 0.0], [1.0, 0.4, 1.0]];
        let best = (0..100).filter(|_| chooser.choose(choices, random) == 1).count();
        assert!((85..100).contains(&best), "{best}");
    }
}
