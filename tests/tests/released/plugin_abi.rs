//! Every type that crosses between oxshmem and a plugin, and the numbers that both compile in.

use std::collections::HashSet;

use abi_stable::StableAbi;
use abi_stable::type_layout::{TLData, TLField, TypeLayout};
use oxshmem_abi::{
    ABI_VERSION, AtomicTable, CtxTable, DeviceClassTable, DeviceCtxTable, DeviceScollTable,
    HostTable, MemKindTable, Root, ScollTable,
};
use oxshmem_framework::{Arena, Extension, QUEUE_EVENTS, Traffic};

use crate::list::{Facts, assert_as_listed};

/// The field's type, or a function's parameters and then its result.
fn types_in(field: &TLField) -> Vec<&'static TypeLayout> {
    // The range gives another field's function to a field that has none.
    let function = field.function_range().get(0);
    let Some(function) = function.filter(|_| field.is_function()) else {
        return vec![field.layout()];
    };
    let parameters = function.param_type_layouts.iter().map(|get| get());
    let result = function.return_type_layout().map(|get| get());
    parameters.chain([result.unwrap_or(<()>::LAYOUT)]).collect()
}

/// A type's name, with the parameters that `full_type` leaves out.
fn spelt(layout: &'static TypeLayout) -> String {
    if let ("*const" | "*mut" | "&", Some(target)) = (layout.name(), layout.phantom_fields().get(0))
    {
        return format!("{} {}", layout.name(), spelt(target.layout()));
    }
    let shows_parameter = |field: &TLField| match layout.name() {
        "Reply" | "Maybe" | "MaybeUninit" => field.name() == "value",
        "List" => field.name() == "items",
        "Object" => field.name() == "table",
        _ => false,
    };
    let fields = layout.get_fields().into_iter().flatten();
    let parameters = Vec::from_iter(fields.filter(shows_parameter).map(|it| spelt(it.layout())));
    match parameters.is_empty() {
        true => layout.full_type().to_string().trim().into(),
        false => format!("{}<{}>", layout.name(), parameters.join(", ")),
    }
}

fn describe(layout: &'static TypeLayout, facts: &mut Facts) {
    let name = spelt(layout);
    let (size, align) = (layout.size(), layout.alignment());
    facts.insert(format!("{name}: {size} bytes, aligned to {align}"));
    if let TLData::Enum(variants) = layout.data() {
        let names = variants.variant_names.trim_end_matches(';');
        facts.insert(format!("{name}: {names} = {:?}", variants.discriminants));
    }
    for (place, field) in layout.get_fields().into_iter().flatten().enumerate() {
        let types = types_in(&field).into_iter();
        let mut types = Vec::from_iter(types.map(spelt));
        let mut its_type = types.pop().expect("a field has a type");
        if field.is_function() {
            its_type = format!("fn({}) -> {its_type}", types.join(", "));
        }
        facts.insert(format!("{name}: {place:02} {}: {its_type}", field.name()));
    }
}

#[test]
fn layouts_and_constants() {
    let arenas = [Arena::HEAP, Arena::STATICS, Arena::CONTROL].map(|it| it.0);
    let traffic = (Traffic::ID, size_of::<Traffic>());
    let mut facts = Facts::from([
        format!("ABI_VERSION = {ABI_VERSION}"),
        format!("QUEUE_EVENTS = {QUEUE_EVENTS}"),
        format!("Arena::{{HEAP, STATICS, CONTROL}} = {arenas:?}"),
        format!("Traffic, and its size = {traffic:?}"),
    ]);
    // The other tables are reached from these.
    let mut to_visit = vec![
        Root::LAYOUT,
        HostTable::LAYOUT,
        AtomicTable::LAYOUT,
        MemKindTable::LAYOUT,
        DeviceClassTable::LAYOUT,
        CtxTable::LAYOUT,
        DeviceCtxTable::LAYOUT,
        ScollTable::LAYOUT,
        DeviceScollTable::LAYOUT,
    ];
    let mut seen = HashSet::new();
    while let Some(layout) = to_visit.pop() {
        if !seen.insert(layout.get_utypeid()) {
            continue;
        }
        let fields = layout.get_fields().into_iter().flatten();
        let fields = fields.chain(layout.phantom_fields());
        to_visit.extend(fields.flat_map(|field| types_in(&field)));
        if layout.package() == "oxshmem-abi" {
            describe(layout, &mut facts);
        }
    }
    assert!(
        facts
            .iter()
            .any(|it| it.starts_with("ChannelTable: 01 put"))
    );
    assert_as_listed("plugin-abi", &facts);
}
