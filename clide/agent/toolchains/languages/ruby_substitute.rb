# Loaded when the Ruby that runs is a substitute for the requested version. Bundler would refuse it.
TracePoint.new(:class) do |trace|
  next unless Module.instance_method(:name).bind(trace.self).call == "Bundler::Definition"

  trace.self.prepend(Module.new { def validate_ruby!; end })
  trace.disable
end.enable
