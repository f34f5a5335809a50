// CartPole for RLtools, whose actions are continuous: a positive one pushes to the right.
#include <cmath>
#include <rl_tools/rl/environments/environments.h>
#include <rl_tools/rl/environments/operations_generic.h>

template <typename Real, typename Index>
struct CartPole : rl_tools::rl::environments::Environment<Real, Index> {
    using T = Real;
    using TI = Index;
    static constexpr TI N_AGENTS = 1;
    static constexpr TI ACTION_DIM = 1;
    static constexpr TI EPISODE_STEP_LIMIT = 500;
    struct Parameters {};
    struct Observation {
        static constexpr TI DIM = 4;
    };
    using ObservationPrivileged = Observation;
    struct State {
        static constexpr TI DIM = 4;
        T position, velocity, angle, spin;
    };
};

template <typename T, typename TI>
using ENVIRONMENT_FACTORY = CartPole<T, TI>;

namespace rl_tools {

template <typename T, typename TI, typename A>
void malloc(A&, const CartPole<T, TI>&) {}
template <typename T, typename TI, typename A>
void free(A&, const CartPole<T, TI>&) {}
template <typename T, typename TI, typename A>
void init(A&, const CartPole<T, TI>&) {}
template <typename T, typename TI, typename A, typename B>
void initial_parameters(A&, const CartPole<T, TI>&, const B&) {}
template <typename T, typename TI, typename A, typename B, typename C>
void sample_initial_parameters(A&, const CartPole<T, TI>&, const B&, C&) {}
template <typename T, typename TI, typename A, typename B, typename C>
void initial_state(A&, const CartPole<T, TI>&, const B&, C& state) { state = {}; }

template <typename T, typename TI, typename A, typename B, typename C, typename D>
void sample_initial_state(A& device, const CartPole<T, TI>&, const B&, C& state, D& rng) {
    auto draw = [&] { return random::uniform_real_distribution(device.random, -0.05f, 0.05f, rng); };
    state = {draw(), draw(), draw(), draw()};
}

template <typename T, typename TI, typename A, typename B, typename C, typename D, typename E, typename F>
float step(A&, const CartPole<T, TI>&, const B&, const C& state, const D& action, E& after, F&) {
    constexpr float dt = 0.02f, mass = 1.1f, moment = 0.05f;
    float sine = std::sin(state.angle), cosine = std::cos(state.angle);
    float force = get(action, 0, 0) > 0 ? 10 : -10;
    float push = (force + moment * state.spin * state.spin * sine) / mass;
    float swing = (9.8f * sine - cosine * push) / (2.f / 3 - moment * cosine * cosine / mass);
    after.position = state.position + dt * state.velocity;
    after.velocity = state.velocity + dt * (push - moment * swing * cosine / mass);
    after.angle = state.angle + dt * state.spin;
    after.spin = state.spin + dt * swing;
    return dt;
}

template <typename T, typename TI, typename A, typename B, typename C, typename D, typename E, typename F>
float reward(A&, const CartPole<T, TI>&, const B&, const C&, const D&, const E&, F&) { return 1; }

template <typename T, typename TI, typename A, typename B, typename C, typename D, typename E, typename F>
void observe(A&, const CartPole<T, TI>&, const B&, const C& state, const D&, E& seen, F&) {
    set(seen, 0, 0, state.position);
    set(seen, 0, 1, state.velocity);
    set(seen, 0, 2, state.angle);
    set(seen, 0, 3, state.spin);
}

template <typename T, typename TI, typename A, typename B, typename C, typename D>
bool terminated(A&, const CartPole<T, TI>&, const B&, const C& state, D&) {
    return std::abs(state.position) > 2.4f || std::abs(state.angle) > 12 * M_PI / 180;
}

}  // namespace rl_tools
