//! The modules that a program registered together, with their variables placed in memory.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::cuda::ptx::{Function, Module, StateSpace, Variable};
use crate::emulator::memory::{Memory, Origin};
use crate::evidence::Space;

/// Functions have addresses so that pointers to them can be stored. Nothing is mapped there.
const FUNCTION_BASE: u64 = 0x3100_0000_0000;

/// A module's index, and an index within it.
pub type Id = (usize, usize);

#[derive(Clone, Copy, Debug)]
pub enum Symbol {
    Function(Id),
    /// In global or constant memory, at this address.
    Placed(Id, u64),
    Shared(Id),
}

/// Several modules come together only from separate compilation (`-rdc`).
pub struct Library {
    pub modules: Vec<Module>,
    symbols: Vec<HashMap<String, Symbol>>,
}

impl Library {
    pub fn load(modules: Vec<Module>, memory: &mut Memory) -> Result<Library> {
        let mut symbols = vec![HashMap::new(); modules.len()];
        for (owner, module) in modules.iter().enumerate() {
            for (index, function) in module.functions.iter().enumerate() {
                if function.is_defined() {
                    symbols[owner].insert(function.name.clone(), Symbol::Function((owner, index)));
                }
            }
            for (index, variable) in module.variables.iter().enumerate() {
                let symbol = match variable.space {
                    StateSpace::Shared => Symbol::Shared((owner, index)),
                    _ if variable.is_extern => continue,
                    _ => {
                        let space =
                            if variable.is_managed { Space::Managed } else { Space::Device };
                        let is_constant = variable.space == StateSpace::Const;
                        let origin = Origin::Variable { name: variable.name.clone(), is_constant };
                        let address = memory.allocate(variable.bytes, space, origin);
                        Symbol::Placed((owner, index), address.context("variables this large")?)
                    }
                };
                symbols[owner].insert(variable.name.clone(), symbol);
            }
        }
        let library = Library { modules, symbols };
        library.initialize(memory);
        Ok(library)
    }

    /// Gives every variable its first contents.
    pub fn initialize(&self, memory: &mut Memory) {
        for symbol in self.symbols.iter().flat_map(HashMap::values) {
            let Symbol::Placed(id, address) = *symbol else { continue };
            let variable = self.variable(id);
            if let Some(id) = memory.nearest(address).map(|allocation| allocation.id) {
                memory.clear(id);
            }
            let contents = memory.bytes_mut(address..address + variable.initial.len() as u64);
            contents.copy_from_slice(&variable.initial);
            for pointer in &variable.pointers {
                let target =
                    self.address(id.0, &pointer.symbol).unwrap_or(0).wrapping_add(pointer.addend);
                contents[pointer.offset..][..pointer.part.len()]
                    .copy_from_slice(&target.to_le_bytes()[pointer.part.clone()]);
            }
        }
    }

    /// What a name means in a module: its own definition, or else another's.
    pub fn find(&self, module: usize, name: &str) -> Option<Symbol> {
        let mut tables = self.symbols.get(module).into_iter().chain(&self.symbols);
        tables.find_map(|symbols| symbols.get(name)).copied()
    }

    pub fn address(&self, module: usize, name: &str) -> Option<u64> {
        match self.find(module, name)? {
            Symbol::Function(id) => Some(function_address(id)),
            Symbol::Placed(_, address) => Some(address),
            Symbol::Shared(_) => None,
        }
    }

    pub fn function(&self, (module, index): Id) -> &Function {
        &self.modules[module].functions[index]
    }

    pub fn variable(&self, (module, index): Id) -> &Variable {
        &self.modules[module].variables[index]
    }

    /// Every function that a pointer could lead to.
    pub fn device_functions(&self) -> impl Iterator<Item = Id> {
        let ids = self.modules.iter().enumerate().flat_map(|(owner, module)| {
            (0..module.functions.len()).map(move |index| (owner, index))
        });
        ids.filter(|&id| !self.function(id).is_kernel && self.function(id).is_defined())
    }
}

pub fn function_address((module, index): Id) -> u64 {
    FUNCTION_BASE + ((module as u64) << 32) + index as u64 * 16
}
