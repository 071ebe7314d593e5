//! Lays out a module's cells, and emits the constructor that registers them with the runtime.

use crate::domain::Domain;
use crate::sites::Sites;
use crate::{ir, shim, source_lines, source_table};
use anyhow::Result;
use inkwell::AddressSpace;
use inkwell::attributes::AttributeLoc;
use inkwell::module::{Linkage, Module};
use inkwell::values::{BasicMetadataValueEnum, FunctionValue, GlobalValue, PointerValue};
use std::collections::HashMap;
use wayfuzz_protocol::kernel::BLOCK;
use wayfuzz_protocol::unit::{Array, Layout, PAGE, Role, SiteList};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The priority of the unit's constructor, which runs after the sanitizers' and before any of the target's.
const CONSTRUCTOR_PRIORITY: i32 = 3;

/// The key of a site table: the numbers of a domain and of a list of sites that it watches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TableId {
    pub domain: usize,
    pub list: usize,
}

/// The globals of a module that its hook calls refer to.
pub struct Unit<'c> {
    /// A byte for each function, which it sets on entry.
    pub entered: GlobalValue<'c>,
    /// The `wayfuzz_site_table` of each domain and list of sites that it watches.
    pub tables: HashMap<TableId, GlobalValue<'c>>,
    cells: GlobalValue<'c>,
    /// The offset in `cells` of the gates of each table that has some.
    gates: HashMap<TableId, u32>,
    /// The offset there of the byte that coverage has for each edge.
    coverage: Option<u32>,
}

impl<'c> Unit<'c> {
    /// Adds the cells, the site tables and the constructor to a module.
    pub fn emit(
        module: &Module<'c>,
        functions: &[FunctionValue],
        domains: &[Domain<'c>],
        sites: &Sites,
    ) -> Result<Self> {
        let mut layout = Layout { id: 0, size: 0, groups: functions.len() as u32, arrays: Vec::new() };
        let mut offsets = Vec::new();
        let mut gates = HashMap::new();
        let mut coverage = None;
        for (number, domain) in domains.iter().enumerate() {
            let lists = sites.table.lists.iter().enumerate().filter(|(_, list)| domain.watches(&list.kind));
            for (list, SiteList { kind, rows }) in lists {
                let mut slot_offsets = Vec::new();
                for (index, slot) in domain.slots.iter().enumerate() {
                    if !domain.needs(kind, index) {
                        slot_offsets.push(None);
                        continue;
                    }
                    slot_offsets.push(Some(layout.size));
                    if matches!(slot.role, Role::Gates { .. }) {
                        gates.insert(TableId { domain: number, list }, layout.size);
                    }
                    if matches!(&slot.role, Role::Cells { domain, .. } if domain == "coverage")
                        && kind == "edge"
                    {
                        coverage = Some(layout.size);
                    }
                    layout.arrays.push(Array {
                        role: slot.role.clone(),
                        offset: layout.size,
                        sites: Some(list as u32),
                        starts: sites.calls[list].starts.clone(),
                    });
                    layout.size += (rows.len() as u32 * slot.stride).next_multiple_of(BLOCK as u32);
                }
                offsets.push((TableId { domain: number, list }, slot_offsets));
            }
        }
        // The runtime maps shared memory over the cells, so they have their pages to themselves.
        layout.size = layout.size.next_multiple_of(PAGE as u32);
        let site_table = postcard::to_allocvec(&sites.table)?;
        let sites_hash = xxh3_64(&site_table);
        layout.id = xxh3_64_with_seed(&postcard::to_allocvec(&layout)?, sites_hash);
        // The hashes are no part of the id, so that editing a comment changes no key.
        let mut site_table = postcard::to_extend(&source_lines::hashes(module, &sites.table), site_table)?;
        if let Some(branches) = &sites.branches {
            site_table.extend(source_table::read(module)?);
            site_table = postcard::to_extend(branches, site_table)?;
        }

        let cells = zeros(module, "wayfuzz_cells", layout.size, PAGE);
        let entered = zeros(module, "wayfuzz_entered", layout.groups.next_multiple_of(BLOCK as u32), BLOCK);
        let context = module.get_context();
        let pointer = context.ptr_type(AddressSpace::default());
        let table = |(id, offsets): (TableId, Vec<Option<u32>>)| {
            let address =
                |offset: Option<u32>| offset.map_or(pointer.const_null(), |at| shim::byte_offset(cells, at));
            let slots = pointer.const_array(&offsets.into_iter().map(address).collect::<Vec<_>>());
            let first_id =
                context.i64_type().const_int(xxh3_64_with_seed(&id.list.to_le_bytes(), sites_hash), false);
            let table = context.const_struct(&[first_id.into(), slots.into()], false);
            (id, ir::private_constant(module, "wayfuzz.sites", table))
        };
        let tables = offsets.into_iter().map(table).collect();

        let mut arguments = vec![cells.as_pointer_value().into(), entered.as_pointer_value().into()];
        for bytes in [postcard::to_allocvec(&layout)?, site_table] {
            let constant = ir::private_constant(module, "wayfuzz.unit", context.const_string(&bytes, false));
            arguments.push(constant.as_pointer_value().into());
            arguments.push(context.i64_type().const_int(bytes.len() as u64, false).into());
        }
        emit_constructor(module, domains, &arguments)?;
        Ok(Unit { entered, tables, cells, gates, coverage })
    }

    /// Returns the address of an edge's cell in the map of coverage.
    pub fn coverage_cell(&self, index: u32) -> Option<PointerValue<'c>> {
        Some(shim::byte_offset(self.cells, self.coverage? + index))
    }

    /// Returns the address of a site's gate, if the table's domain has gates.
    pub fn gate(&self, table: TableId, index: u32) -> Option<PointerValue<'c>> {
        Some(shim::byte_offset(self.cells, self.gates.get(&table)? + index))
    }
}

/// Adds an array of zeros. A section of their own puts the arrays of all object files side by side.
fn zeros<'c>(module: &Module<'c>, section: &str, size: u32, alignment: usize) -> GlobalValue<'c> {
    let bytes = module.get_context().i8_type().array_type(size);
    let global = module.add_global(bytes, None, &section.replace('_', "."));
    global.set_initializer(&bytes.const_zero());
    global.set_linkage(Linkage::Internal);
    global.set_alignment(alignment as u32);
    global.set_section(Some(section));
    global
}

/// Adds the constructor, which initialises the domains and passes `unit` to the runtime.
fn emit_constructor<'c>(
    module: &Module<'c>,
    domains: &[Domain<'c>],
    unit: &[BasicMetadataValueEnum<'c>],
) -> Result<()> {
    const REGISTER: &str = "wayfuzz_register_unit";
    let context = module.get_context();
    let pointer = context.ptr_type(AddressSpace::default()).into();
    let size = context.i64_type().into();
    let signature = context.void_type().fn_type(&[pointer, pointer, pointer, size, pointer, size], false);
    // The reference is weak, so that a shared library links and loads in a program that has no runtime.
    let register = module.get_function(REGISTER);
    let register =
        register.unwrap_or_else(|| module.add_function(REGISTER, signature, Some(Linkage::ExternalWeak)));

    let constructor =
        module.add_function("wayfuzz.load", context.void_type().fn_type(&[], false), Some(Linkage::Internal));
    for name in ["nosanitize_coverage", "nounwind"] {
        constructor.add_attribute(AttributeLoc::Function, ir::attribute(module, name));
    }
    let entry = context.append_basic_block(constructor, "");
    let present = context.append_basic_block(constructor, "present");
    let end = context.append_basic_block(constructor, "end");
    let builder = context.create_builder();
    builder.position_at_end(entry);
    for domain in domains {
        builder.build_call(domain.initialiser(module), &[], "")?;
    }
    let is_absent = builder.build_is_null(register.as_global_value().as_pointer_value(), "")?;
    builder.build_conditional_branch(is_absent, end, present)?;
    builder.position_at_end(present);
    builder.build_call(register, unit, "")?;
    builder.build_unconditional_branch(end)?;
    builder.position_at_end(end);
    builder.build_return(None)?;
    shim::add_constructor(constructor, CONSTRUCTOR_PRIORITY);
    Ok(())
}
