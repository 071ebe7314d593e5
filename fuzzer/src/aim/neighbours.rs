//! The blocks that have run, in the order of the source. Code that stands together mostly handles inputs that are alike.

use super::graph::{Graph, Node};
use crate::keys::{Keys, string};
use crate::mutate::Random;

pub struct Neighbours {
    by_place: Vec<Node>,
    places: Vec<u32>,
    places_run: Vec<u32>,
    is_sorted: bool,
}

impl Neighbours {
    pub fn of(graph: &Graph, keys: &Keys) -> Neighbours {
        let mut lines = Vec::new();
        for (first, chart) in &graph.charts {
            let table = &keys.tables[chart.table];
            let rows = (*first..).zip(&table.lists[chart.edges].rows);
            lines.extend(rows.map(|(block, row)| (string(table, row.file), row.line, block)));
        }
        lines.sort_unstable();
        let by_place: Vec<_> = lines.into_iter().map(|(.., block)| block).collect();
        let mut places = vec![0; graph.blocks as usize];
        (0..).zip(&by_place).for_each(|(place, &block)| places[block as usize] = place);
        Neighbours { by_place, places, places_run: Vec::new(), is_sorted: true }
    }

    /// Each block is to be added once.
    pub fn add(&mut self, block: Node) {
        self.places_run.push(self.places[block as usize]);
        self.is_sorted = false;
    }

    pub fn blocks_run(&self) -> usize {
        self.places_run.len()
    }

    /// The nearest 10 are as likely as the next 90, and those as the next 900.
    pub fn pick(&mut self, centre: Node, random: &mut Random) -> Option<Node> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.places_run.sort();
        }
        let after = self.places_run.partition_point(|&place| place < self.places[centre as usize]);
        let steps = (self.places_run.len() as f64).powf(random.below(1 << 16) as f64 / 65536.0) as usize;
        let sides = [after.checked_sub(steps), (after + steps).checked_sub(1)];
        let places: Vec<_> = sides.into_iter().filter_map(|index| self.places_run.get(index?)).collect();
        random.pick(&places).map(|&&place| self.by_place[place as usize])
    }
}
