//! The blocks that have run, in the order of the source. Code that stands together mostly handles inputs that are alike.

use super::graph::{Graph, Node};
use wayfuzz_core::keys::{Keys, string};
use wayfuzz_core::mutate::Random;

/// The number of values that a random exponent from 0 to 1 can take.
const EXPONENT_STEPS: usize = 1 << 16;

/// The order of all blocks in the source, and the places in it of those that have run.
pub struct Neighbours {
    /// The block at each place.
    by_place: Vec<Node>,
    /// The place of each block.
    places: Vec<u32>,
    places_run: Vec<u32>,
    /// Whether `places_run` is in order.
    is_sorted: bool,
}

impl Neighbours {
    pub fn of(graph: &Graph, keys: &Keys) -> Neighbours {
        let mut lines = Vec::new();
        for (first, arrays) in &graph.units {
            let table = &keys.tables[arrays.table];
            let rows = (*first..).zip(&table.lists[arrays.edges].rows);
            lines.extend(rows.map(|(block, row)| (string(table, row.file), row.line, block)));
        }
        lines.sort_unstable();
        let by_place: Vec<_> = lines.into_iter().map(|(.., block)| block).collect();
        let mut places = vec![0; graph.blocks as usize];
        (0..).zip(&by_place).for_each(|(place, &block)| places[block as usize] = place);
        Neighbours { by_place, places, places_run: Vec::new(), is_sorted: true }
    }

    /// Notes that a block has run for the first time.
    pub fn add(&mut self, block: Node) {
        self.places_run.push(self.places[block as usize]);
        self.is_sorted = false;
    }

    pub fn blocks_run(&self) -> usize {
        self.places_run.len()
    }

    /// Draws a block that has run, near another in the source. The nearest 10 are as likely as the next 90, and those as the next 900.
    pub fn pick(&mut self, centre: Node, random: &mut Random) -> Option<Node> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.places_run.sort();
        }
        let after = self.places_run.partition_point(|&place| place < self.places[centre as usize]);
        let exponent = random.below(EXPONENT_STEPS) as f64 / EXPONENT_STEPS as f64;
        let steps = (self.places_run.len() as f64).powf(exponent) as usize;
        let sides = [after.checked_sub(steps), (after + steps).checked_sub(1)];
        let places: Vec<_> = sides.into_iter().filter_map(|index| self.places_run.get(index?)).collect();
        random.pick(&places).map(|&&place| self.by_place[place as usize])
    }
}
