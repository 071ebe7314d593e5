//! Puts the calls of hooks at their sites.

use crate::domain::Domain;
use crate::sites::{Argument, Found, Probe, SiteOf};
use crate::unit::Unit;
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

/// A comparison's hook has branches, and each inlined copy costs the code generator milliseconds.
const MOST_INLINED_COMPARISONS: usize = 1500;

type Site<'c> = [BasicValueEnum<'c>; 2];

pub fn emit<'c>(
    module: &Module<'c>,
    functions: &[FunctionValue<'c>],
    domains: &[Domain<'c>],
    found: &Found<'c>,
    unit: &Unit<'c>,
) -> Result<()> {
    let mut emitter =
        Emitter { module, builder: module.get_context().create_builder(), callers: HashMap::new() };
    let lists = found.lists.iter().enumerate();
    let mut probes: Vec<_> =
        lists.flat_map(|(list, sites)| sites.probes.iter().map(move |p| (list, p))).collect();
    let comparisons = found.table.lists.iter().position(|list| list.kind == "cmp");
    let called = comparisons.map(|list| coldest(functions, &found.lists[list].probes)).unwrap_or_default();
    // Several probes may precede one instruction, and go there in the order that their events happen.
    probes.sort_by_key(|(_, probe)| match probe.event {
        "enter" | "take" => 0,
        "after" => 1,
        "exit" => 3,
        _ => 2,
    });
    for (list, probe) in probes {
        let kind = &found.table.lists[list].kind;
        for (number, domain) in domains.iter().enumerate() {
            let Some(table) = unit.tables.get(&(number, list)) else { continue };
            let Some(hook) = domain.hook(module, kind, probe.event) else { continue };
            let site = match probe.site {
                SiteOf::Own { index, traits } => {
                    let word = module
                        .get_context()
                        .i64_type()
                        .const_int(u64::from(traits) << 32 | u64::from(index), false);
                    [table.as_pointer_value().into(), word.into()]
                }
                SiteOf::Caller => emitter.callers_site(domain, probe.before)?,
            };
            let call = emitter.call(hook, site, probe).with_context(|| misfit(domain, kind, probe))?;
            if Some(list) == comparisons && called.contains(&probe.before) {
                call.add_attribute(AttributeLoc::Function, ir::attribute(module, "noinline"));
            }
        }
    }
    for (index, &function) in functions.iter().enumerate() {
        if found.lists.iter().any(|list| list.starts[index] < list.starts[index + 1]) {
            emitter.set_flag(function, shim::byte_offset(unit.entered, index as u32))?;
        }
    }
    Ok(())
}

/// The comparisons whose hooks are called, in a module that has too many to inline. Those in the smallest
/// loops and functions are taken to run the most.
fn coldest<'c>(functions: &[FunctionValue], probes: &[Probe<'c>]) -> HashSet<InstructionValue<'c>> {
    let mut sizes = HashMap::new();
    for &function in functions.iter().filter(|_| probes.len() > MOST_INLINED_COMPARISONS) {
        let outside_loops = 4 * function.count_basic_blocks();
        sizes.extend(function.get_basic_block_iter().map(|block| (block.as_mut_ptr(), outside_loops)));
        sizes.extend(shim::loop_sizes(function));
    }
    let mut places: Vec<_> = probes.iter().map(|probe| probe.before).collect();
    places.sort_by_cached_key(|place| place.get_parent().and_then(|block| sizes.get(&block.as_mut_ptr())));
    places.into_iter().skip(MOST_INLINED_COMPARISONS).collect()
}

fn misfit(domain: &Domain, kind: &str, probe: &Probe) -> String {
    let frame = shim::frames(probe.before).into_iter().next().unwrap_or_default();
    let hook = if probe.event == "after" { "DSF_ON_RETURN" } else { "DSF_ON_CALL" };
    let function = kind.trim_start_matches(CALL_PREFIX);
    format!(
        "{hook}({function}) in the domain {} does not fit the call at {}:{}; declare the types that {function} has",
        domain.name, frame.file, frame.line
    )
}

struct Emitter<'a, 'c> {
    module: &'a Module<'c>,
    builder: Builder<'c>,
    /// What each wrapper found noted on entry, for each domain.
    callers: HashMap<(FunctionValue<'c>, String), Site<'c>>,
}

impl<'c> Emitter<'_, 'c> {
    fn go_to_entry(&self, function: FunctionValue<'c>) -> Result<InstructionValue<'c>> {
        let start =
            function.get_first_basic_block().and_then(shim::block_start).context("a function has no body")?;
        self.builder.position_before(&start);
        Ok(start)
    }

    /// Finishes the instruction that was just put before `neighbour`.
    fn finish(&self, neighbour: InstructionValue<'c>) {
        if let Some(added) = neighbour.get_previous_instruction() {
            shim::locate_like(added, neighbour);
            ir::hide(self.module, added);
        }
    }

    fn set_flag(&self, function: FunctionValue<'c>, flag: inkwell::values::PointerValue<'c>) -> Result<()> {
        let start = self.go_to_entry(function)?;
        self.builder.build_store(flag, self.module.get_context().i8_type().const_int(1, false))?;
        self.finish(start);
        Ok(())
    }

    fn callers_site(&mut self, domain: &Domain<'c>, within: InstructionValue<'c>) -> Result<Site<'c>> {
        let key = (ir::function_of(within).context("a call has no function")?, domain.name.clone());
        if let Some(&site) = self.callers.get(&key) {
            return Ok(site);
        }
        let recall =
            domain.hook(self.module, "heap", "recall").context("the domain lacks <wayfuzz/domain.h>")?;
        let start = self.go_to_entry(key.0)?;
        let pair =
            self.builder.build_call(recall, &[], "")?.try_as_basic_value().unwrap_basic().into_struct_value();
        self.finish(start);
        let site =
            [self.builder.build_extract_value(pair, 0, "")?, self.builder.build_extract_value(pair, 1, "")?];
        self.callers.insert(key, site);
        Ok(site)
    }

    /// A hook may leave out trailing parameters, which is how it watches a variadic function.
    fn call(&self, hook: FunctionValue<'c>, site: Site<'c>, probe: &Probe<'c>) -> Result<CallSiteValue<'c>> {
        self.builder.position_before(&probe.before);
        let mut arguments: Vec<BasicMetadataValueEnum> = site.map(Into::into).to_vec();
        for (index, wanted) in hook.get_type().get_param_types().into_iter().skip(site.len()).enumerate() {
            let argument =
                probe.arguments.get(index).context("the hook has more parameters than the call")?;
            arguments.push(
                self.convert(argument, wanted).with_context(|| format!("parameter {}", index + 1))?.into(),
            );
        }
        let call = self.builder.build_call(hook, &arguments, "")?;
        self.finish(probe.before);
        Ok(call)
    }

    fn convert(
        &self,
        argument: &Argument<'c>,
        wanted: BasicMetadataTypeEnum<'c>,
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
                self.convert(&Unsigned(value.into()), wanted.into())?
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
