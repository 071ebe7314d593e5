//! The list of declared maps, and the cells of those with integer keys.

use crate::shared::{Bytes, Plain, Shared};
use crate::support::zeroed_pages;
use crate::sync::AppendOnly;
use alloc::vec;
use wayfuzz_protocol::kernel::BLOCK;
use wayfuzz_protocol::reducer::MapSpec;
use wayfuzz_protocol::unit::{Array, Layout, PAGE, Role};

/// A reducer that a domain defines with `DSF_REDUCER`.
pub type CustomReducer = extern "C" fn(aggregate: u64, value: u64) -> u64;

/// A map's flags are scanned after every run, so a large map gets larger groups, and not more than these.
const MAX_GROUPS: usize = 4096;
const MIN_GROUP_BYTES: usize = 256;

/// A declared map. C code knows it as `wayfuzz_map`.
pub struct Map {
    pub spec: MapSpec,
    pub custom_reducer: Option<CustomReducer>,
    /// The cells of a map with integer keys. In a map with a key for each site, this and the fields
    /// below are empty or zero, since its cells are in the object files.
    pub cells: &'static [Shared<u8>],
    /// A byte for each group of cells, which is set when one of them is written.
    pub flags: &'static [Shared<u8>],
    keys: u64,
    /// A cell's offset, shifted right by this, is the number of its group.
    group_shift: u32,
}

static MAPS: AppendOnly<Map> = AppendOnly::new();

pub fn add(map: Map) -> &'static Map {
    MAPS.push(map)
}

pub fn find(domain: &str, name: &str) -> Option<&'static Map> {
    MAPS.iter().find(|map| map.spec.domain == domain && map.spec.name == name)
}

impl Map {
    pub fn without_cells(spec: MapSpec, custom_reducer: Option<CustomReducer>) -> Map {
        Map { spec, custom_reducer, cells: &[], flags: &[], keys: 0, group_shift: 0 }
    }

    /// Gives the map cells and flags for its integer keys, and returns their layout.
    pub fn allocate_cells(&mut self, keys: usize) -> Layout {
        let stride = self.spec.stride();
        let bytes = keys * stride;
        let group_bytes = bytes.div_ceil(MAX_GROUPS).next_power_of_two().max(MIN_GROUP_BYTES);
        let groups = bytes.div_ceil(group_bytes);
        let starts = (0..=groups).map(|group| (group * group_bytes / stride).min(keys) as u32).collect();
        let size = bytes.next_multiple_of(PAGE);
        self.cells = zeroed_pages(size, libc::MAP_PRIVATE);
        self.flags = zeroed_pages(groups.next_multiple_of(BLOCK), libc::MAP_PRIVATE);
        self.keys = keys as u64;
        self.group_shift = group_bytes.ilog2();
        let role = Role::Cells { domain: self.spec.domain.clone(), map: self.spec.name.clone() };
        Layout {
            id: xxhash_rust::xxh3::xxh3_64(&postcard::to_allocvec(&self.spec).unwrap_or_default()),
            size: size as u32,
            groups: groups as u32,
            arrays: vec![Array { role, offset: 0, sites: None, starts }],
        }
    }

    /// Returns the value in one of this map's cells, if the run has written one.
    #[inline(always)]
    pub fn read_cell(&self, cell: &[Shared<u8>]) -> Option<u64> {
        match self.spec.width {
            1 => read::<u8>(cell.cast()),
            2 => read::<u16>(cell.cast()),
            4 => read::<u32>(cell.cast()),
            _ => read::<u64>(cell.cast()),
        }
    }

    /// Returns the value that the run has written at an integer key, or else zero.
    #[inline(always)]
    pub fn get(&self, key: u64) -> u64 {
        let stride = self.spec.stride();
        self.read_cell(&self.cells[self.wrap(key) * stride..][..stride]).unwrap_or(0)
    }

    /// Clears all that the run has written at integer keys.
    #[inline(always)]
    pub fn clear(&self) {
        self.cells[..self.keys as usize * self.spec.stride()].set_all(0);
    }

    /// Wraps a key round to the map's size.
    #[inline(always)]
    fn wrap(&self, key: u64) -> usize {
        // The first two cases only save a division.
        let wrapped = if key < self.keys {
            key
        } else if self.keys.is_power_of_two() {
            key & (self.keys - 1)
        } else {
            key % self.keys
        };
        wrapped as usize
    }

    /// Writes `value` at an integer key, or `combine(old, value)` if the run has already written there.
    #[inline(always)]
    pub fn write(&self, key: u64, value: u64, combine: impl Fn(u64, u64) -> u64) {
        match self.spec.width {
            1 => self.write_as::<u8>(key, value, combine),
            2 => self.write_as::<u16>(key, value, combine),
            4 => self.write_as::<u32>(key, value, combine),
            _ => self.write_as::<u64>(key, value, combine),
        }
    }

    #[inline(always)]
    fn write_as<W: Word>(&self, key: u64, value: u64, combine: impl Fn(u64, u64) -> u64) {
        let words = self.cells.cast::<W>();
        let value = W::saturating_from(value).into();
        let update = |cell: &[Shared<W>]| {
            cell[0].set(W::saturating_from(read(cell).map_or(value, |old| combine(old, value))));
        };
        let mut index = self.wrap(key);
        if self.spec.reducer.marks_writes() {
            index *= 2;
            update(&words[index..index + 2]);
            words[index + 1].set(W::saturating_from(1));
        } else {
            update(core::slice::from_ref(&words[index]));
        }
        self.flags[(index * size_of::<W>()) >> self.group_shift].set(1);
    }
}

/// An integer type that a map's values can have.
trait Word: Plain + Into<u64> {
    fn saturating_from(value: u64) -> Self;
}

macro_rules! words {
    ($($integer:ty),*) => {$(
        impl Word for $integer {
            #[inline(always)]
            fn saturating_from(value: u64) -> Self {
                value.try_into().unwrap_or(Self::MAX)
            }
        }
    )*};
}
words!(u8, u16, u32, u64);

/// Reads a cell: a value, and for some reducers a mark that tells a written zero from no write.
#[inline(always)]
fn read<W: Word>(cell: &[Shared<W>]) -> Option<u64> {
    let value = cell[0].get().into();
    let is_marked = cell.get(1).is_some_and(|mark| mark.get().into() != 0);
    if value != 0 || is_marked { Some(value) } else { None }
}
