// Merges short branches, as veritesting does (Avgerinos et al., 2014). A function that decodes a digit has a branch for
// each kind of digit, and a solver could otherwise only choose among the digits of the kind that the input has.
#include "data_flow.h"
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

using namespace llvm;

static const unsigned MOST_BLOCKS = 72, MOST_INSTRUCTIONS = 96, MOST_CASES = 72;

// Blocks with no loop and no effects, in the order in which they may run. The first is the only way in, and may have effects.
using Region = SmallVector<BasicBlock *>;
using Order = DenseMap<BasicBlock *, unsigned>;

static bool is_copied(Instruction &instruction) {
    return !instruction.isTerminator() && !instruction.isDebugOrPseudoInst() && !instruction.isLifetimeStartOrEnd();
}

// The region that leads to `join` from its dominator, or nothing if that cannot be merged.
static Region region_before(BasicBlock *join, BasicBlock *head, const Order &order, const MergedBranches &merged) {
    Region region{head};
    unsigned instructions = 0;
    for (SmallVector<BasicBlock *> waiting{join}; !waiting.empty();) {
        BasicBlock *block = waiting.pop_back_val();
        for (BasicBlock *from : predecessors(block)) {
            Instruction *last = from->getTerminator();
            auto *choice = dyn_cast<SwitchInst>(last);
            bool is_simple = choice ? choice->getNumCases() <= MOST_CASES : isa<BranchInst>(last);
            if (!order.contains(from) || order.at(from) >= order.at(block) || !is_simple || merged.branches.contains(last)) return {};
            if (is_contained(region, from)) continue;
            for (Instruction &instruction : make_filter_range(*from, is_copied))
                if (++instructions > MOST_INSTRUCTIONS || !(isa<PHINode>(instruction) || isSafeToSpeculativelyExecute(&instruction))) return {};
            region.push_back(from);
            waiting.push_back(from);
            if (region.size() > MOST_BLOCKS) return {};
        }
    }
    sort(region, [&](BasicBlock *a, BasicBlock *b) { return order.at(a) < order.at(b); });
    return region;
}

namespace {
// Computes all of a region's values at the end of its first block.
struct Merger {
    IRBuilder<> builder;
    ValueToValueMapTy copies;
    // Whether control takes each edge.
    DenseMap<std::pair<BasicBlock *, BasicBlock *>, Value *> is_taken;

    explicit Merger(BasicBlock *head) : builder(head->getTerminator()) {}

    Value *copy_of(Value *value) {
        Value *copy = copies.lookup(value);
        return copy ? copy : value;
    }

    void add_edge(BasicBlock *from, BasicBlock *to, Value *is_reached, Value *condition) {
        Value *both = builder.CreateAnd(condition, is_reached);
        Value *&edge = is_taken[{from, to}];
        edge = edge ? builder.CreateOr(edge, both) : both;
    }

    void add_edges(BasicBlock *block, Value *is_reached) {
        if (auto *choice = dyn_cast<SwitchInst>(block->getTerminator())) {
            Value *value = builder.CreateFreeze(copy_of(choice->getCondition())), *is_any = builder.getFalse();
            for (auto &one : choice->cases()) {
                Value *is_this = builder.CreateICmpEQ(value, one.getCaseValue());
                add_edge(block, one.getCaseSuccessor(), is_reached, is_this);
                is_any = builder.CreateOr(is_this, is_any);
            }
            return add_edge(block, choice->getDefaultDest(), is_reached, builder.CreateNot(is_any));
        }
        auto *branch = cast<BranchInst>(block->getTerminator());
        Value *condition = branch->isConditional() ? builder.CreateFreeze(copy_of(branch->getCondition())) : builder.getTrue();
        add_edge(block, branch->getSuccessor(0), is_reached, condition);
        if (branch->isConditional()) add_edge(block, branch->getSuccessor(1), is_reached, builder.CreateNot(condition));
    }

    Value *is_reached(BasicBlock *block) {
        Value *any = builder.getFalse();
        for (BasicBlock *from : predecessors(block)) any = builder.CreateOr(is_taken.at({from, block}), any);
        return any;
    }

    Value *select_for(PHINode &phi) {
        Value *chosen = copy_of(phi.getIncomingValue(0));
        for (unsigned i = 1; i < phi.getNumIncomingValues(); i++)
            chosen = builder.CreateSelect(is_taken.at({phi.getIncomingBlock(i), phi.getParent()}), copy_of(phi.getIncomingValue(i)), chosen);
        return chosen;
    }

    void add_block(BasicBlock *block) {
        for (Instruction &instruction : make_filter_range(*block, is_copied)) {
            if (auto *phi = dyn_cast<PHINode>(&instruction)) {
                Value *chosen = select_for(*phi);
                copies[phi] = chosen;
                continue;
            }
            Instruction *copy = builder.Insert(instruction.clone());
            for (Use &operand : copy->operands()) operand = copy_of(operand);
            copy->dropPoisonGeneratingAnnotations();
            copy->dropUBImplyingAttrsAndMetadata();
            copies[&instruction] = copy;
        }
        add_edges(block, is_reached(block));
    }
};
} // namespace

MergedBranches merge_branches(Function &function) {
    MergedBranches merged;
    DominatorTree dominators(function);
    ReversePostOrderTraversal<Function *> blocks(&function);
    Order order;
    for (BasicBlock *block : blocks) order.insert({block, order.size()});
    // A fact may be a phi that is replaced later, so none is erased.
    for (BasicBlock *join : reverse(blocks)) {
        if (!join->hasNPredecessorsOrMore(2) || none_of(join->phis(), [](PHINode &phi) { return phi.getType()->isIntegerTy(); })) continue;
        Region region = region_before(join, dominators[join]->getIDom()->getBlock(), order, merged);
        if (region.empty()) continue;
        Merger merger(region[0]);
        merger.add_edges(region[0], merger.builder.getTrue());
        for (BasicBlock *block : drop_begin(region)) merger.add_block(block);
        for (PHINode &phi : join->phis()) phi.replaceAllUsesWith(merger.select_for(phi));
        merged.facts.push_back({join, merger.is_reached(join)});
        for (BasicBlock *block : region) {
            merged.branches.insert(block->getTerminator());
            for (BasicBlock *next : successors(block))
                if (!is_contained(region, next) && next->getUniquePredecessor()) merged.facts.push_back({next, merger.is_taken.at({block, next})});
        }
    }
    return merged;
}
