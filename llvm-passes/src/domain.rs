//! A compiled domain: its hooks, the arrays that they need, and how it is linked into a module.

use crate::ir;
use crate::shim::{self, Call};
use anyhow::{Context, Result, anyhow};
use inkwell::attributes::AttributeLoc;
use inkwell::module::{Linkage, Module};
use inkwell::types::FunctionType;
use inkwell::values::FunctionValue;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use wayfuzz_protocol::unit::Role;

/// The kind of the hooks that run around each input. They have no site, but may use a stored one.
const RUN_KIND: &str = "run";

/// The number of heap hooks that the header gives every domain. They only pass a call's site on.
const HEADER_HEAP_HOOKS: usize = 2;

/// An array with an element per site, which hooks find by its number.
pub struct Slot {
    pub role: Role,
    /// The size of an element, in bytes.
    pub stride: u32,
}

/// A function of the domain that is called at sites.
struct Hook<'c> {
    symbol: String,
    signature: FunctionType<'c>,
    /// The numbers of the slots that it, or anything that it calls, uses.
    slots: BTreeSet<usize>,
}

/// A domain's bitcode, loaded beside the module that is being instrumented.
pub struct Domain<'c> {
    pub name: String,
    pub slots: Vec<Slot>,
    /// Whether the optimiser may unroll and vectorise loops, which changes how often their sites run.
    pub accepts_rough_counts: bool,
    /// Whether functions are to get traced copies.
    pub wants_data_flow: bool,
    /// The prefix of the domain's symbols. It differs between two versions of one domain.
    prefix: String,
    /// The hooks, by kind of site and then by event.
    hooks: BTreeMap<String, BTreeMap<String, Hook<'c>>>,
    module: Module<'c>,
}

impl<'c> Domain<'c> {
    /// Loads a domain from the file `NAME.bc`, in a folder that is named for its contents.
    pub fn load(path: &Path, target: &Module<'c>) -> Result<Self> {
        let module = Module::parse_bitcode_from_path(path, target.get_context())
            .map_err(|error| anyhow!("cannot read the compiled domain {}: {error}", path.display()))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let version = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let mut domain = Domain {
            prefix: format!("wayfuzz.{version}"),
            name,
            slots: Vec::new(),
            accepts_rough_counts: module.get_global("wayfuzz_rough_counts").is_some(),
            wants_data_flow: module.get_global("wayfuzz_wants_data_flow").is_some(),
            hooks: BTreeMap::new(),
            module,
        };
        let slots_used = domain.number_slots()?;
        domain.find_hooks(&slots_used);
        Ok(domain)
    }

    /// Replaces each call of `wayfuzz_slot` with a number. Returns the slots that each function names.
    fn number_slots(&mut self) -> Result<HashMap<FunctionValue<'c>, BTreeSet<usize>>> {
        let mut used: HashMap<_, BTreeSet<usize>> = HashMap::new();
        let markers = self.module.get_function("wayfuzz_slot").map(shim::users).unwrap_or_default();
        for marker in markers {
            let read = |index| shim::operand(marker, index);
            let name = read(0).and_then(shim::constant_string);
            let stride = read(1).and_then(|stride| stride.into_int_value().get_zero_extended_constant());
            let (name, stride) = name.zip(stride).context("a map must be named directly in a DSF macro")?;
            let role = match name.as_str() {
                "#gates" => Role::Gates { domain: self.name.clone() },
                "#changed" => Role::Changed,
                "#distance" => Role::Distance,
                _ => Role::Cells { domain: self.name.clone(), map: name },
            };
            let number = self.slots.iter().position(|slot| slot.role == role).unwrap_or_else(|| {
                self.slots.push(Slot { role, stride: 0 });
                self.slots.len() - 1
            });
            if stride > 0 {
                self.slots[number].stride = stride as u32;
                used.entry(ir::function_of(marker).context("a call of wayfuzz_slot is in no function")?)
                    .or_default()
                    .insert(number);
            }
            let constant = self.module.get_context().i32_type().const_int(number as u64, false);
            shim::result(marker)
                .context("a call of wayfuzz_slot has no result")?
                .into_int_value()
                .replace_all_uses_with(constant);
            marker.erase_from_basic_block();
        }
        Ok(used)
    }

    /// Records each function called `wayfuzz_hook_EVENT_at_KIND`, and gives it the domain's prefix.
    fn find_hooks(&mut self, slots_used: &HashMap<FunctionValue<'c>, BTreeSet<usize>>) {
        for function in self.module.get_functions().filter(|function| function.count_basic_blocks() > 0) {
            let name = function.get_name().to_string_lossy().into_owned();
            let Some((event, kind)) =
                name.strip_prefix("wayfuzz_hook_").and_then(|rest| rest.split_once("_at_"))
            else {
                continue;
            };
            let slots = reachable_from(function)
                .iter()
                .filter_map(|f| slots_used.get(f))
                .flatten()
                .copied()
                .collect();
            let symbol = format!("{}.{event}.{kind}", self.prefix);
            function.as_global_value().set_name(&symbol);
            let hook = Hook { symbol, signature: function.get_type(), slots };
            self.hooks.entry(kind.to_owned()).or_default().insert(event.to_owned(), hook);
        }
    }

    /// Returns the kinds of site at which the domain has work to do.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        let active =
            |kind: &str, events: usize| kind != RUN_KIND && (kind != "heap" || events > HEADER_HEAP_HOOKS);
        self.hooks
            .iter()
            .filter(move |(kind, events)| active(kind, events.len()))
            .map(|(kind, _)| kind.as_str())
    }

    /// Returns whether the domain has work to do at this kind of site.
    pub fn watches(&self, kind: &str) -> bool {
        self.kinds().any(|own| own == kind)
    }

    /// Returns whether the sites of this kind need an element in the slot's array.
    pub fn needs(&self, kind: &str, slot: usize) -> bool {
        let hooks =
            [kind, RUN_KIND].into_iter().filter_map(|kind| self.hooks.get(kind)).flat_map(BTreeMap::values);
        hooks.into_iter().any(|hook| hook.slots.contains(&slot))
    }

    /// Declares a hook in the target, if the domain has it.
    pub fn hook(&self, target: &Module<'c>, kind: &str, event: &str) -> Option<FunctionValue<'c>> {
        let hook = self.hooks.get(kind)?.get(event)?;
        Some(declare(target, &hook.symbol, hook.signature))
    }

    /// Declares the function that runs the domain's constructors, the first time that it is called.
    pub fn initialiser(&self, target: &Module<'c>) -> FunctionValue<'c> {
        declare(target, &self.initialiser_symbol(), target.get_context().void_type().fn_type(&[], false))
    }

    fn initialiser_symbol(&self) -> String {
        format!("{}.initialise", self.prefix)
    }

    /// Gives the initialiser its body. Every object file calls it, so a shared flag makes it run once.
    fn define_initialiser(&self) -> Result<()> {
        let context = self.module.get_context();
        let done = self.module.add_global(context.bool_type(), None, "initialised");
        done.set_initializer(&context.bool_type().const_zero());
        let function = self.initialiser(&self.module);
        function.add_attribute(AttributeLoc::Function, ir::attribute(&self.module, "noinline"));
        let entry = context.append_basic_block(function, "");
        let first = context.append_basic_block(function, "first");
        let end = context.append_basic_block(function, "end");
        let builder = context.create_builder();
        builder.position_at_end(entry);
        let was_done = builder.build_load(context.bool_type(), done.as_pointer_value(), "")?;
        builder.build_conditional_branch(was_done.into_int_value(), end, first)?;
        builder.position_at_end(first);
        builder.build_store(done.as_pointer_value(), context.bool_type().const_all_ones())?;
        for constructor in shim::take_constructors(&self.module) {
            builder.build_call(constructor, &[], "")?;
        }
        builder.build_unconditional_branch(end)?;
        builder.position_at_end(end);
        builder.build_return(None)?;
        Ok(())
    }

    /// Links the domain into the target, and inlines the calls of its hooks.
    pub fn inline_into(self, target: &Module<'c>) -> Result<()> {
        self.define_initialiser()?;
        let mut entry_points: Vec<_> =
            self.hooks.values().flat_map(BTreeMap::values).map(|hook| hook.symbol.clone()).collect();
        entry_points.push(self.initialiser_symbol());

        // A template that the target also uses must not resolve to the target's instrumented copy.
        for function in self.module.get_functions().filter(|function| function.count_basic_blocks() > 0) {
            shim::lower_saturating_increments(function);
            ir::instructions(function)
                .into_iter()
                .for_each(|instruction| ir::mark_nosanitize(&self.module, instruction));
            function
                .add_attribute(AttributeLoc::Function, ir::attribute(&self.module, "nosanitize_coverage"));
            if !entry_points.iter().any(|symbol| symbol.as_bytes() == function.get_name().to_bytes()) {
                shim::internalise(function.as_global_value());
            }
        }
        for variable in self.module.get_globals().filter(|variable| !variable.is_declaration()) {
            if variable.is_constant() {
                shim::internalise(variable);
            } else if variable.get_linkage() != Linkage::Appending {
                variable.set_name(&format!("{}.{}", self.prefix, variable.get_name().to_string_lossy()));
                shim::share_variable(variable, target);
            }
        }
        shim::adopt_target_settings(&self.module, target);
        target
            .link_in_module(self.module)
            .map_err(|error| anyhow!("cannot link the domain {}: {error}", self.name))?;

        for hook in entry_points.iter().filter_map(|symbol| target.get_function(symbol)) {
            shim::internalise(hook.as_global_value());
            if !ir::has_attribute(hook, "noinline") {
                // The newest use comes first, so a block is split from its end and little is moved.
                let calls = shim::users(hook).into_iter().filter_map(Call::new);
                calls
                    .filter(|call| call.callee() == Some(hook) && !call.has_attribute("noinline"))
                    .for_each(Call::inline);
            }
            shim::delete_if_unused(hook);
        }
        Ok(())
    }
}

/// Returns the module's function of this name, which is declared first if need be.
fn declare<'c>(module: &Module<'c>, symbol: &str, signature: FunctionType<'c>) -> FunctionValue<'c> {
    module.get_function(symbol).unwrap_or_else(|| {
        let function = module.add_function(symbol, signature, None);
        function.add_attribute(AttributeLoc::Function, ir::attribute(module, "nounwind"));
        function
    })
}

/// Returns a function and all that it reaches by direct calls.
fn reachable_from(root: FunctionValue<'_>) -> Vec<FunctionValue<'_>> {
    let mut reached = vec![root];
    let mut next = 0;
    while let Some(&function) = reached.get(next) {
        for callee in ir::calls(function).filter_map(Call::callee) {
            if !reached.contains(&callee) {
                reached.push(callee);
            }
        }
        next += 1;
    }
    reached
}
