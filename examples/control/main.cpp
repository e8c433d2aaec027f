// Learns to swing a pendulum up and balance it.

#include <cstdio>

#include "agent.hpp"
#include "common/run.hpp"

namespace {

// The simulation runs on the host, so a copy of the actor there chooses one action at a time.
using Player = nn::Network<Actor, nn::Cpu>;

// Plays one episode, remembers its steps and returns its total reward.
double play(const Player& player, double noise, std::mt19937_64& random, std::vector<Transition>& memory) {
  constexpr double reward_scale = 0.1;  // keeps the critic's values near 1
  const auto act = player.evaluator();
  std::normal_distribution<double> normal;
  Pendulum pendulum(random);
  double total = 0;
  for (int step = 0; step < Pendulum::episode_steps; ++step) {
    const Pendulum::Observation observation = pendulum.observe();
    std::array<float, 1> intended{};
    act(observation, intended);
    const double action = std::clamp(intended[0] + noise * normal(random), -1.0, 1.0);
    const double reward = pendulum.step(action * Pendulum::most_torque);
    memory.push_back({observation, static_cast<float>(action), static_cast<float>(reward * reward_scale),
                      pendulum.observe(), 0});
    total += reward;
  }
  return total;
}

template <class Device>
void train(const Device& device, const examples::Flags& flags) {
  constexpr nn::Index exploring_episodes = 5;
  constexpr int test_episodes = 100;
  const nn::Index seed = flags.integer("seed", 0);
  const nn::Index episodes = flags.integer("episodes", 0);
  flags.check_output("export");
  std::cout << "training on " << device.name() << '\n';

  Agent agent(device, seed);
  Player player(nn::Cpu({.threads = 1}), {.seed = seed});
  std::mt19937_64 random(static_cast<std::uint64_t>(seed));
  std::vector<Transition> memory;
  for (nn::Index episode = 1; episode <= episodes; ++episode) {
    const double total = play(player, episode <= exploring_episodes ? 1 : 0.2, random, memory);
    if (episode % 10 == 0)
      std::cout << "episode " << episode << ": return " << std::lround(total) << '\n' << std::flush;

    std::uniform_int_distribution<std::size_t> any_step(0, memory.size() - 1);
    for (int step = 0; step < Pendulum::episode_steps; ++step) {
      std::array<Transition, Agent<Device>::batch_size> batch{};
      for (Transition& transition : batch) transition = memory[any_step(random)];
      agent.learn(batch);
    }
    player.set_parameters(nn::download(agent.actor().parameters()));
  }

  if (flags.has("export")) nn::export_header(player, flags.text("export"), {.name = "pendulum_actor"});
  double total = 0;
  for (int episode = 0; episode < test_episodes; ++episode) total += play(player, 0, random, memory);
  std::printf("mean return over %d episodes: %.1f\n", test_episodes, total / test_episodes);
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run(argc, argv,
                       "Learns to swing a pendulum up and balance it, with an actor and a critic.",
                       {{"episodes", "80", "how many to train for, of 200 steps each"},
                        {"seed", "1", "of the weights, the starting states and the noise"},
                        {"export", "", "write the actor to this C++ header"}},
                       [](const auto& device, const examples::Flags& flags) { train(device, flags); });
}
