//! Inserts the calls of hooks at their sites.

use crate::domain::Domain;
use crate::sites::{Argument, HookCall, SiteRef, Sites};
use crate::unit::{TableId, Unit};
use crate::{ir, shim};
use anyhow::{Context, Result, anyhow};
use inkwell::attributes::AttributeLoc;
use inkwell::builder::Builder;
use inkwell::module::Module;
use inkwell::types::{BasicMetadataTypeEnum, BasicTypeEnum};
use inkwell::values::{
    BasicMetadataValueEnum, BasicValueEnum, CallSiteValue, FunctionValue, InstructionValue,
};
use std::collections::{HashMap, HashSet};
use wayfuzz_protocol::unit::CALL_PREFIX;

/// A module has the hooks of so many comparisons inlined, and of one in so many more. Such a hook has branches, and
/// each inlined copy costs the code generator milliseconds.
const ALWAYS_INLINED_COMPARISONS: usize = 24;
const INLINED_ONE_IN: usize = 20;

/// Code outside any loop ranks as if it were in a loop of this many times its function's size.
const OUTSIDE_LOOP_FACTOR: u32 = 4;

/// The two arguments that give a hook its site: the site table's address, and a word that has the site's
/// traits in its high half and its index in its low half.
type SiteArguments<'c> = [BasicValueEnum<'c>; 2];

/// Inserts every hook call, and makes each function that has sites set its flag on entry.
pub fn emit<'c>(
    module: &Module<'c>,
    functions: &[FunctionValue<'c>],
    domains: &[Domain<'c>],
    sites: &Sites<'c>,
    unit: &Unit<'c>,
) -> Result<()> {
    let mut emitter =
        Emitter { module, builder: module.get_context().create_builder(), caller_sites: HashMap::new() };
    let lists = sites.calls.iter().enumerate();
    let mut hook_calls: Vec<_> =
        lists.flat_map(|(list, calls)| calls.hook_calls.iter().map(move |call| (list, call))).collect();
    let comparisons = sites.table.lists.iter().position(|list| list.kind == "cmp");
    let not_inlined = comparisons
        .map(|list| coldest_comparisons(functions, &sites.calls[list].hook_calls))
        .unwrap_or_default();
    let suiting_assembly: HashSet<_> =
        functions.iter().copied().filter(|&function| suits_assembly(function)).collect();
    // Several hook calls may precede one instruction, and go there in the order that their events happen.
    hook_calls.sort_by_key(|(_, hook_call)| match hook_call.event {
        "enter" | "take" => 0,
        "after" => 1,
        "exit" => 3,
        _ => 2,
    });
    for (list, hook_call) in hook_calls {
        let kind = &sites.table.lists[list].kind;
        for (number, domain) in domains.iter().enumerate() {
            let id = TableId { domain: number, list };
            let Some(table) = unit.tables.get(&id) else { continue };
            let Some(hook) = domain.hook(module, kind, hook_call.event) else { continue };
            let site = match hook_call.site {
                SiteRef::Own { index, traits } => {
                    let word = module
                        .get_context()
                        .i64_type()
                        .const_int(u64::from(traits) << u32::BITS | u64::from(index), false);
                    [table.as_pointer_value().into(), word.into()]
                }
                SiteRef::Caller => emitter.callers_site(domain, hook_call.before)?,
            };
            let call = emitter
                .call(hook, site, hook_call)
                .with_context(|| signature_error(domain, kind, hook_call))?;
            if Some(list) == comparisons && not_inlined.contains(&hook_call.before) {
                let may_be_assembly = hook_call.event == "compare"
                    && ir::function_of(hook_call.before)
                        .is_some_and(|function| suiting_assembly.contains(&function));
                let gate = match hook_call.site {
                    SiteRef::Own { index, .. } if may_be_assembly => unit.gate(id, index),
                    _ => None,
                };
                match gate {
                    Some(gate) => shim::call_if_open(call, gate),
                    None => call.add_attribute(AttributeLoc::Function, ir::attribute(module, "noinline")),
                }
            }
        }
    }
    for (index, &function) in functions.iter().enumerate() {
        if sites.calls.iter().any(|list| list.starts[index] < list.starts[index + 1]) {
            emitter.set_flag(function, shim::byte_offset(unit.entered, index as u32))?;
        }
    }
    Ok(())
}

/// Returns whether `shim::call_if_open` may put its assembly in a function. It does not save the registers of AVX-512, and
/// it keeps the function from being inlined.
fn suits_assembly(function: FunctionValue) -> bool {
    !ir::target_features(function).contains("+avx512") && !ir::has_attribute(function, "alwaysinline")
}

/// Returns the comparisons whose hooks are not inlined. Those in the smallest
/// loops and functions are taken to run the most.
fn coldest_comparisons<'c>(
    functions: &[FunctionValue],
    hook_calls: &[HookCall<'c>],
) -> HashSet<InstructionValue<'c>> {
    let inlined = ALWAYS_INLINED_COMPARISONS + hook_calls.len() / INLINED_ONE_IN;
    if hook_calls.len() <= inlined {
        return HashSet::new();
    }
    let mut sizes = HashMap::new();
    for &function in functions {
        let outside_loops = OUTSIDE_LOOP_FACTOR * function.count_basic_blocks();
        sizes.extend(function.get_basic_block_iter().map(|block| (block.as_mut_ptr(), outside_loops)));
        sizes.extend(shim::loop_sizes(function));
    }
    let mut places: Vec<_> = hook_calls.iter().map(|hook_call| hook_call.before).collect();
    places.sort_by_cached_key(|place| place.get_parent().and_then(|block| sizes.get(&block.as_mut_ptr())));
    places.into_iter().skip(inlined).collect()
}

/// Describes a hook whose parameters do not match those of the call that it watches.
fn signature_error(domain: &Domain, kind: &str, hook_call: &HookCall) -> String {
    let frame = shim::frames(hook_call.before).into_iter().next().unwrap_or_default();
    let hook = if hook_call.event == "after" { "DSF_ON_RETURN" } else { "DSF_ON_CALL" };
    let function = kind.trim_start_matches(CALL_PREFIX);
    format!(
        "{hook}({function}) in the domain {} does not fit the call at {}:{}; declare the types that {function} has",
        domain.name, frame.file, frame.line
    )
}

/// The state for inserting hook calls into one module.
struct Emitter<'a, 'c> {
    module: &'a Module<'c>,
    builder: Builder<'c>,
    /// The site of each allocation wrapper's caller, as read on entry, by wrapper and domain name.
    caller_sites: HashMap<(FunctionValue<'c>, String), SiteArguments<'c>>,
}

impl<'c> Emitter<'_, 'c> {
    /// Moves the builder to the start of a function, and returns the instruction that it is then before.
    fn go_to_entry(&self, function: FunctionValue<'c>) -> Result<InstructionValue<'c>> {
        let start =
            function.get_first_basic_block().and_then(shim::block_start).context("a function has no body")?;
        self.builder.position_before(&start);
        Ok(start)
    }

    /// Gives the instruction that was just put before `neighbour` a location, and exempts it from sanitizers.
    fn annotate_added(&self, neighbour: InstructionValue<'c>) {
        if let Some(added) = neighbour.get_previous_instruction() {
            shim::copy_location(added, neighbour);
            ir::mark_nosanitize(self.module, added);
        }
    }

    /// Makes a function set `flag` on entry.
    fn set_flag(&self, function: FunctionValue<'c>, flag: inkwell::values::PointerValue<'c>) -> Result<()> {
        let start = self.go_to_entry(function)?;
        self.builder.build_store(flag, self.module.get_context().i8_type().const_int(1, false))?;
        self.annotate_added(start);
        Ok(())
    }

    /// Returns the site that the caller recorded for the function that holds `within`. It is read once, on
    /// entry.
    fn callers_site(
        &mut self,
        domain: &Domain<'c>,
        within: InstructionValue<'c>,
    ) -> Result<SiteArguments<'c>> {
        let function = ir::function_of(within).context("a call has no function")?;
        let key = (function, domain.name.clone());
        if let Some(&site) = self.caller_sites.get(&key) {
            return Ok(site);
        }
        let recall =
            domain.hook(self.module, "heap", "recall").context("the domain lacks <wayfuzz/domain.h>")?;
        let start = self.go_to_entry(function)?;
        let pair =
            self.builder.build_call(recall, &[], "")?.try_as_basic_value().unwrap_basic().into_struct_value();
        self.annotate_added(start);
        let site =
            [self.builder.build_extract_value(pair, 0, "")?, self.builder.build_extract_value(pair, 1, "")?];
        self.caller_sites.insert(key, site);
        Ok(site)
    }

    /// Inserts one call. A hook may leave out trailing parameters, which is how it watches a variadic function.
    fn call(
        &self,
        hook: FunctionValue<'c>,
        site: SiteArguments<'c>,
        hook_call: &HookCall<'c>,
    ) -> Result<CallSiteValue<'c>> {
        self.builder.position_before(&hook_call.before);
        let mut arguments: Vec<BasicMetadataValueEnum> = site.map(Into::into).to_vec();
        for (index, wanted) in hook.get_type().get_param_types().into_iter().skip(site.len()).enumerate() {
            let argument =
                hook_call.arguments.get(index).context("the hook has more parameters than the call")?;
            arguments.push(
                self.convert(argument, wanted, hook_call.before)
                    .with_context(|| format!("parameter {}", index + 1))?
                    .into(),
            );
        }
        let call = self.builder.build_call(hook, &arguments, "")?;
        self.annotate_added(hook_call.before);
        Ok(call)
    }

    /// Converts an argument to the type of the hook's parameter. The builder is at the instruction `before`.
    fn convert(
        &self,
        argument: &Argument<'c>,
        wanted: BasicMetadataTypeEnum<'c>,
        before: InstructionValue<'c>,
    ) -> Result<BasicValueEnum<'c>> {
        use {Argument::*, BasicTypeEnum::*, BasicValueEnum::*};
        let wanted = BasicTypeEnum::try_from(wanted).map_err(|()| anyhow!("its type cannot be passed"))?;
        Ok(match (argument, wanted) {
            (Exact(value) | Unsigned(value) | Signed(value), _) if value.get_type() == wanted => *value,
            (Unsigned(IntValue(value)), IntType(to)) => {
                self.builder.build_int_cast_sign_flag(*value, to, false, "")?.into()
            }
            (Signed(IntValue(value)), IntType(to)) => {
                self.builder.build_int_cast_sign_flag(*value, to, true, "")?.into()
            }
            (Unsigned(PointerValue(value)), IntType(to)) => {
                self.builder.build_ptr_to_int(*value, to, "")?.into()
            }
            (Xor([a, b, c]), _) => {
                let value = self.builder.build_xor(self.builder.build_xor(*a, *b, "")?, *c, "")?;
                self.convert(&Unsigned(value.into()), wanted.into(), before)?
            }
            (Double(value), _) => {
                self.builder.build_float_cast(*value, self.module.get_context().f64_type(), "")?.into()
            }
            (NegatedDouble(value), _) => {
                self.convert(&Double(self.builder.build_float_neg(*value, "")?), wanted.into(), before)?
            }
            (InMemory(value), _) => {
                // ASan would guard a copy on the stack, and so slow the whole function down.
                let copy = ir::private_variable(self.module, "wayfuzz.operand", value.get_type());
                self.builder.build_store(copy.as_pointer_value(), *value)?;
                self.annotate_added(before);
                copy.as_pointer_value().into()
            }
            (Number(number), IntType(to)) => to.const_int(*number, false).into(),
            (Number(_), PointerType(to)) => to.const_null().into(),
            (Numbers(numbers), _) => {
                let word = self.module.get_context().i64_type();
                let words: Vec<_> = numbers.iter().map(|&number| word.const_int(number, false)).collect();
                ir::private_constant(self.module, "wayfuzz.cases", word.const_array(&words))
                    .as_pointer_value()
                    .into()
            }
            (Exact(value) | Unsigned(value) | Signed(value), _) => {
                return Err(anyhow!("the hook has {wanted} where the call has {}", value.get_type()));
            }
            (Number(_), _) => return Err(anyhow!("the hook has {wanted} where a number is passed")),
        })
    }
}
